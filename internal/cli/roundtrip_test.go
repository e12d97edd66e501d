package cli

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/inputs"
	"jobwire.io/jobwire/internal/storage/result"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/servers"
)

// TestMain seeds the property tests. -rapid.seed=0 makes them random.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "25")
	m.Run()
}

// someName draws any name that Linux allows, and often one that some store has trouble with.
var someName = rapid.OneOf(
	rapid.SampledFrom([]string{
		"a", "A", "a.", "a..", "...", " ", " ..", "a b", "a+b", "a%20b", "a?b#c", "a\\b", "..\\a", "a\n", "a\r", "a__0xa__", "\x01", "\x7f", "\u0085", "\ufffe", "\ufffd",
		"é", "e\u0301", "\xff", "\xc3", "*", "-rf", "&<>\"'", "$(a)", "xl.meta", ".jobwire-manifest.json", "lost+found", strings.Repeat("n", 255), strings.Repeat("%", 200),
	}),
	rapid.Map(rapid.SliceOfN(rapid.ByteRange(1, 255), 1, 12), func(b []byte) string { return strings.ReplaceAll(string(b), "/", "_") }),
	rapid.StringN(1, 8, -1),
).Filter(func(name string) bool { return name != "." && name != ".." && !strings.ContainsAny(name, "/\x00") })

// fill makes a random tree, whose owner can read all of it.
func fill(t *rapid.T, root *os.Root) {
	folders, all := []string{"."}, []string{"nothing"}
	for range rapid.IntRange(1, 12).Draw(t, "entries") {
		folder := folders[len(folders)-1-rapid.IntRange(0, len(folders)-1).Draw(t, "up")]
		name, mode := path.Join(folder, someName.Draw(t, "name")), fs.FileMode(rapid.IntRange(0, 0o777).Draw(t, "mode"))
		if _, err := root.Lstat(name); err == nil {
			continue
		}
		var err error
		switch target := rapid.SampledFrom(all).Draw(t, "target"); rapid.SampledFrom([]string{"file", "folder", "link", "file", "folder", "absolute", "pipe"}).Draw(t, "kind") {
		case "file":
			special := rapid.SampledFrom([]fs.FileMode{0, 0, fs.ModeSticky, fs.ModeSetuid}).Draw(t, "special")
			err = errors.Join(root.WriteFile(name, rapid.SliceOfN(rapid.Byte(), 0, 3).Draw(t, "content"), 0o600), root.Chmod(name, mode|special|0o400))
		case "folder":
			folders, err = append(folders, name), errors.Join(root.Mkdir(name, 0o700), root.Chmod(name, mode|0o700))
		case "link":
			err = root.Symlink(expect.Must(filepath.Rel(folder, target)), name)
		case "absolute":
			err = root.Symlink(path.Join(protocol.OutputsDir, target), name)
		case "pipe":
			dir := expect.Must(root.Open(folder))
			err = errors.Join(unix.Mkfifoat(int(dir.Fd()), path.Base(name), 0o600), dir.Close())
		}
		all = append(all, name)
		if err != nil {
			t.Fatal(err)
		}
	}
}

// describe returns each entry that is not among those left out. A link is described by where it leads.
func describe(root *os.Root, folder string, leftOut []string, widen bool, into map[string]string) map[string]string {
	dir := expect.Must(root.Open(folder))
	defer dir.Close()
	for _, name := range expect.Must(dir.Readdirnames(-1)) {
		name = path.Join(folder, name)
		said := func(why string) bool {
			return slices.ContainsFunc(leftOut, func(note string) bool { return strings.HasPrefix(note, name+" ("+why) })
		}
		mode := expect.Must(root.Lstat(name)).Mode()
		if said("only") {
			mode &^= fs.ModeSetuid
		} else if said("") || (name == "lost+found" && leftOut != nil) {
			continue
		}
		// Inputs are readable by any user.
		if widen && mode&0o100 != 0 {
			mode |= 0o555
		} else if widen {
			mode |= 0o444
		}
		switch target, _ := root.Readlink(name); {
		case target != "":
			into[name] = "-> " + path.Join(protocol.OutputsDir, path.Dir(name), target)
			if path.IsAbs(target) {
				into[name] = "-> " + target
			}
		case mode.IsDir():
			into[name] = mode.String()
			describe(root, name, leftOut, widen, into)
		default:
			into[name] = fmt.Sprintf("%s %q", mode, expect.Must(root.ReadFile(name)))
		}
	}
	return into
}

func TestAnyTreeComesBackFromEachStoreOrTheSaveSaysWhatItLeftOut(t *testing.T) {
	servers.EachStore(t, func(t *testing.T, s store.Store) {
		scheme, saves := path.Base(t.Name()), 0
		newRoot := func() *os.Root { return expect.Must(os.OpenRoot(t.TempDir())) }
		rapid.Check(t, func(rt *rapid.T) {
			outputs := newRoot()
			byCLI := newRoot()
			byInputs := newRoot()
			tree := &result.Tree{}
			defer func() { _ = errors.Join(outputs.Close(), byCLI.Close(), byInputs.Close()) }()
			fill(rt, outputs)
			// Two in three replace an earlier result.
			saves++
			at := location.Location{Scheme: scheme, Bucket: servers.Bucket, Path: fmt.Sprint("trees/", saves/3)}
			place, about := result.Place{Store: s, Path: at.Path}, result.Manifest{Origin: result.Origin{Ungated: time.Unix(int64(saves), 0), Outcome: result.Succeeded}}
			err := tree.Add(outputs)
			if err == nil {
				err = place.Save(t.Context(), tree, about, protocol.Writer{})
			}
			if err == nil {
				_, err = inputs.FromPlace(t.Context(), place, location.Input{Store: at, Succeeded: true}, "", byInputs)
			}
			d := &downloader{folder: byCLI.Name(), out: io.Discard, progress: io.Discard}
			if volume, ok := s.(interface{ Name() string }); ok {
				d.volume = volume.Name()
			}
			if err := errors.Join(err, d.get(t.Context(), at.String())); err != nil {
				rt.Fatal(err)
			}
			for widen, got := range map[bool]*os.Root{false: byCLI, true: byInputs} {
				want := describe(outputs, ".", append([]string{}, tree.Skipped...), widen, map[string]string{})
				if diff := cmp.Diff(want, describe(got, ".", nil, false, map[string]string{})); diff != "" {
					rt.Fatalf("as an input: %t\n%s", widen, diff)
				}
			}
		})
	})
}
