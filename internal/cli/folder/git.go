package folder

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"jobwire.io/jobwire/internal/gitignore"
)

// repository is a folder in a git working tree.
type repository struct {
	folder string
	// prefix leads there from the top of the tree, and ends in a slash unless it is empty.
	prefix string
}

func hasGit(folder string) bool {
	_, err := os.Lstat(filepath.Join(folder, ".git"))
	return err == nil
}

// openRepository returns nil for a folder that is in none.
func openRepository(folder string) (*repository, error) {
	for top := folder; !hasGit(top); top = filepath.Dir(top) {
		if top == filepath.Dir(top) {
			return nil, nil
		}
	}
	r := &repository{folder: folder}
	prefix, err := r.git(nil, "rev-parse", "--show-prefix")
	if err != nil && strings.Contains(err.Error(), "not a git repository") {
		return nil, nil
	}
	r.prefix = strings.TrimSuffix(prefix, "\n")
	return r, err
}

// git takes the exit code 1 for an empty answer.
func (r *repository) git(input []string, args ...string) (string, error) {
	cmd := exec.Command("git", append([]string{"--no-optional-locks", "-c", "core.fsmonitor=false"}, args...)...)
	cmd.Dir = r.folder
	// A hook has these set, and they would lead each submodule to the outer repository.
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return name == "GIT_DIR" || name == "GIT_WORK_TREE" || name == "GIT_INDEX_FILE"
	}), "LC_ALL=C")
	cmd.Stdin = strings.NewReader(strings.Join(input, "\x00"))
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if exit, ran := errors.AsType[*exec.ExitError](err); err != nil && (!ran || exit.ExitCode() != 1) {
		return "", fmt.Errorf("asking git which files of %s to send: %w: %s", r.folder, err, strings.TrimSpace(complaint.String()))
	}
	return string(out), nil
}

func split(listing string) []string {
	return strings.FieldsFunc(listing, func(r rune) bool { return r == 0 })
}

// list visits what git would commit, and the folders that it does not ignore.
func (r *repository) list(visit visitor) error {
	args := []string{"ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard"}
	// Whoever runs from a folder that the repository ignores still means to send it.
	for above := path.Clean(r.prefix); above != "."; above = path.Dir(above) {
		args = append(args, "--exclude=!"+gitignore.Exactly(above)+"/")
	}
	listing, err := r.git(nil, args...)
	if err != nil {
		return err
	}
	inner := map[string]bool{}
	for _, line := range split(listing) {
		tag, name, _ := strings.Cut(line, " ")
		name = path.Clean(name)
		if err := visit(name, tag != "?"); err != nil {
			return err
		}
		if isRepository(filepath.Join(r.folder, name)) && !inner[name] {
			inner[name] = true
			if err := listInner(r.folder, name, visit); err != nil {
				return err
			}
		}
	}
	return r.listFolders(inner, visit)
}

// isRepository reports whether a path is a submodule, or a clone within another folder. A link to one is not.
func isRepository(folder string) bool {
	info, err := os.Lstat(folder)
	return err == nil && info.IsDir() && hasGit(folder)
}

// listInner lists a repository by its own rules.
func listInner(outer, name string, visit visitor) error {
	folder := filepath.Join(outer, name)
	below := func(inner string, isTracked bool) error { return visit(path.Join(name, inner), isTracked) }
	r, err := openRepository(folder)
	switch {
	case err != nil:
		return err
	case r == nil || r.prefix != "":
		return listPlain(folder, below)
	}
	return r.list(below)
}

// listFolders finds the empty ones too, which git does not list and a program may write to.
func (r *repository) listFolders(inner map[string]bool, visit visitor) error {
	for level := []string{"."}; len(level) > 0; {
		var next []string
		for _, folder := range level {
			entries, _ := os.ReadDir(filepath.Join(r.folder, folder)) // git has passed over one that cannot be read
			for _, entry := range entries {
				if name := path.Join(folder, entry.Name()); entry.IsDir() && entry.Name() != ".git" && !inner[name] {
					next = append(next, "./"+name)
				}
			}
		}
		if len(next) == 0 {
			return nil
		}
		ignored, err := r.git(next, "check-ignore", "-z", "--stdin", "--no-index")
		if err != nil {
			return err
		}
		isIgnored := sets.New(split(ignored)...)
		level = nil
		for _, name := range next {
			if isIgnored.Has(name) {
				continue
			}
			if err := visit(path.Clean(name), false); err != nil {
				return err
			}
			if !isEnvironment(filepath.Join(r.folder, name)) {
				level = append(level, name)
			}
		}
	}
	return nil
}

// commit returns "" in a repository that has none yet. changed says that the folder differs from it.
func (r *repository) commit() (commit string, changed bool, err error) {
	commit, err = r.git(nil, "rev-parse", "--quiet", "--verify", "HEAD")
	if err != nil || commit == "" {
		return "", false, err
	}
	changes, err := r.git(nil, "status", "--porcelain", "--", ".")
	return strings.TrimSpace(commit), changes != "", err
}
