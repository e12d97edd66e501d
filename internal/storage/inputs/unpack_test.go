package inputs

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/servers"
)

var sample = fstest.MapFS{
	"private":       {Mode: fs.ModeDir | 0o700},
	"private/run":   {Data: []byte("#!"), Mode: fs.ModeSetuid | 0o700, ModTime: time.Unix(1e9, 0)},
	"private/data":  {Data: bytes.Repeat([]byte("d"), 100), Mode: 0o600},
	"private/again": {Data: []byte("data"), Mode: fs.ModeSymlink | 0o777},
}

func archives() map[string][]byte {
	var plain, packed, zipped bytes.Buffer
	t := tar.NewWriter(&plain)
	g := gzip.NewWriter(&packed)
	z := zip.NewWriter(&zipped)
	_, _ = t.AddFS(sample), t.Close()
	_, _ = g.Write(plain.Bytes())
	for name, file := range sample {
		header := &zip.FileHeader{Name: strings.ReplaceAll(name, "/", `\`), Modified: file.ModTime}
		header.SetMode(file.Mode)
		w, _ := z.CreateHeader(header)
		_, _ = w.Write(file.Data)
	}
	_, _ = g.Close(), z.Close()
	all := map[string][]byte{"tar": plain.Bytes(), "tar.gz": packed.Bytes(), "zip": zipped.Bytes()}
	for _, program := range []string{"bzip2", "xz", "zstd"} {
		packer := exec.Command(filepath.Join(expect.Must(servers.Tool("packers")), "bin", program), "-c")
		packer.Stdin = bytes.NewReader(plain.Bytes())
		all[program] = expect.Must(packer.Output())
	}
	all["pzstd"] = append([]byte("\x50\x2a\x4d\x18\x01\x00\x00\x00."), all["zstd"]...)
	return all
}

// unpacked returns the folder that holds the input's own, which is "in".
func unpacked(t *testing.T, archive []byte, limits limits) (string, error) {
	t.Helper()
	outer := t.TempDir()
	if err := os.CopyFS(outer, fstest.MapFS{"in/" + archiveName: {Data: archive}}); err != nil {
		t.Fatal(err)
	}
	root, err := os.OpenRoot(filepath.Join(outer, "in"))
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	file, err := root.Open(archiveName)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	return outer, unpack(file, root, limits, location.Input{})
}

func TestArchivesUnpackFaithfullyAndReadably(t *testing.T) {
	for kind, archive := range archives() {
		outer, err := unpacked(t, archive, defaultLimits)
		if err != nil {
			t.Fatal(kind, err)
		}
		folder, _ := os.Stat(outer + "/in/private")
		run, _ := os.Stat(outer + "/in/private/run")
		linked, _ := os.Stat(outer + "/in/private/again")
		if got, want := fmt.Sprint(folder.Mode(), run.Mode(), run.ModTime().Unix(), linked.Mode(), linked.Size()), "drwxr-xr-x -rwxr-xr-x 1000000000 -rw-r--r-- 100"; got != want {
			t.Errorf("%s: got %s, want %s", kind, got, want)
		}
		for _, limits := range []limits{{bytes: 99, files: 10}, {bytes: 1000, files: 3}} {
			if _, err := unpacked(t, archive, limits); !strings.Contains(fmt.Sprint(err), "unpacks to more than") {
				t.Errorf("%s within %v: %v", kind, limits, err)
			}
		}
		if _, err := unpacked(t, archive[:len(archive)/3+7], defaultLimits); err == nil {
			t.Errorf("a third of a %s was accepted", kind)
		}
	}
}

func TestNothingIsWrittenOutsideTheFolder(t *testing.T) {
	for name, entries := range map[string][]tar.Header{
		"a parent":          {{Name: "a/../../escaped"}},
		"an absolute name":  {{Name: "/escaped"}},
		"a link, then into": {{Name: "l", Typeflag: tar.TypeSymlink, Linkname: ".."}, {Name: "l/escaped"}},
		"a hard link":       {{Name: "l", Typeflag: tar.TypeLink, Linkname: "../escaped"}},
		"a device":          {{Name: "d", Typeflag: tar.TypeChar}},
	} {
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		for _, header := range entries {
			_ = w.WriteHeader(&header)
		}
		w.Close()
		outer, err := unpacked(t, archive.Bytes(), defaultLimits)
		if beside, _ := os.ReadDir(outer); err == nil || len(beside) != 1 {
			t.Errorf("%s: %v, %v", name, err, beside)
		}
	}
}
