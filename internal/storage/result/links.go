package result

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/protocol"
)

// maxLinks is Linux's own limit on a chain of links.
const maxLinks = 40

// errNowhere is for a link that leads to nothing within the outputs.
var errNowhere = errors.New("it leads nowhere")

// resolve follows links as the container's kernel did, to which the folder was /outputs.
// It returns the name, with no link in it, of what an entry is or leads to.
func resolve(root *os.Root, name string) (string, fs.FileInfo, error) {
	info, err := root.Lstat(name)
	if err != nil || info.Mode()&fs.ModeSymlink == 0 {
		return name, info, err
	}
	at := path.Join(protocol.OutputsDir, path.Dir(name))
	ahead := []string{path.Base(name)}
	for links := 0; len(ahead) > 0; {
		next := path.Join(at, ahead[0])
		ahead = ahead[1:]
		if next == "/" {
			at = next
			continue
		}
		inside, found := strings.CutPrefix(next+"/", protocol.OutputsDir+"/")
		if !found {
			return "", nil, errNowhere
		}
		name = path.Clean(inside)
		info, err = root.Lstat(name)
		switch {
		case errors.Is(err, fs.ErrPermission):
			return "", nil, err
		case err != nil || (info.Mode()&(fs.ModeDir|fs.ModeSymlink) == 0 && len(ahead) > 0):
			return "", nil, errNowhere
		case info.Mode()&fs.ModeSymlink == 0:
			at = next
			continue
		}
		target, err := root.Readlink(name)
		links++
		if err != nil || links > maxLinks {
			return "", nil, errNowhere
		}
		ahead = append(strings.Split(target, "/"), ahead...)
		if path.IsAbs(target) {
			at = "/"
		}
	}
	if at == "/" {
		return "", nil, errNowhere
	}
	return name, info, nil
}

// portable returns a link's own target if that means the same wherever the result is put, and else the way to where it led.
func portable(root *os.Root, link, resolved string) string {
	target, err := root.Readlink(link)
	if inside, absolute := strings.CutPrefix(target, protocol.OutputsDir+"/"); absolute && path.Clean(inside) == inside {
		target, _ = filepath.Rel(path.Dir(link), inside) // one that fails is not direct
	}
	direct := target != ""
	for i, step := range strings.Split(target, "/") {
		direct = direct && (step != ".." || strings.HasPrefix(target+"/", strings.Repeat("../", i+1)))
	}
	// On its way it must pass nothing that is left out.
	isDirect := err == nil && direct
	if isDirect && staysInside(link, target) && !ignored(path.Join(path.Dir(link), target)) {
		return target
	}
	relative, _ := filepath.Rel(path.Dir(link), resolved) // both are relative and local
	return relative
}

func staysInside(link, target string) bool {
	return !path.IsAbs(target) && filepath.IsLocal(path.Join(path.Dir(link), target))
}

// follow returns a path within a result after following its links to folders.
func (c *Contents) follow(name string) string {
	for range maxLinks {
		i := slices.IndexFunc(c.Links, func(l Link) bool { return strings.HasPrefix(name+"/", l.Path+"/") })
		if i < 0 {
			break
		}
		link := c.Links[i]
		name = path.Join(path.Dir(link.Path), link.Target, name[len(link.Path):])
	}
	return name
}
