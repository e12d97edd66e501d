package folder

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"jobwire.io/jobwire/test/expect"
)

// made returns a folder that a script has filled.
func made(t *testing.T, script string) string {
	t.Helper()
	cmd := exec.Command("bash", "-ec", `put() { for name; do mkdir -p "$(dirname "$name")"; echo "$name" >"$name"; done; }; `+script)
	cmd.Dir, cmd.Stderr = t.TempDir(), os.Stderr
	expect.Error(t, cmd.Run(), "")
	return cmd.Dir
}

func filesOf(f *Folder) string {
	var names []string
	for _, e := range f.Entries {
		if !e.Mode.IsDir() && filepath.Base(e.Name) != ".gitignore" {
			names = append(names, strings.TrimSuffix(e.Name+">"+e.Target, ">"))
		}
	}
	return strings.Join(names, " ")
}

func TestWhatIsSent(t *testing.T) {
	for name, c := range map[string]struct{ script, workdir, want string }{
		"never a repository or secrets":     {`put a .git/config .env .env.local sub/.envrc sub/.git/x; echo '!.env' >.gitignore`, "", "a"},
		"patterns":                          {`put a.log keep.log data/x sub/data/x top sub/top; printf '# c\n*.log\n!keep.log\ndata/\n/top\n' >.gitignore`, "", "keep.log sub/top"},
		"as Windows saves it":               {`put a.log b data/x; printf '\xef\xbb\xbf*.log\r\n\r\ndata/ \r\n' >.gitignore`, "", "b"},
		"as PowerShell saves it":            {`put a.log b; printf '\xff\xfe*\0.\0l\0o\0g\0\r\0\n\0' >.gitignore`, "", "b"},
		"a subfolder's own":                 {`put x a/x b/x; echo x >a/.gitignore`, "", "b/x x"},
		"the repository's, from within":     {`put .git/info/exclude p/a p/a.pt p/b p/c; printf '*.pt\n/p/b\n' >.gitignore; echo c >.git/info/exclude`, "p", "a"},
		"from an ignored folder":            {`put .git/x scratch/a; echo scratch/ >.gitignore`, "scratch", "a"},
		"no key comes back with its folder": {`put a conf/b conf/k.pem conf/d/k.pem; printf '*.pem\n!*/\n' >.gitignore`, "", "a conf/b"},
		"outside any repository":            {`put p/a; echo a >.gitignore`, "p", "a"},
		"links": {
			`put p/d/a secret; cd p; ln -s d/a near; ln -s "$PWD/d/a" d/absolute; ln -s ../secret out; ln -s out indirect; ln -s /etc etc; ln -s later dangling; mkfifo pipe`, "p",
			"d/a d/absolute>a dangling>later near>d/a",
		},
	} {
		t.Run(name, func(t *testing.T) {
			expect.Equal(t, filesOf(expect.Must(Scan(filepath.Join(made(t, c.script), c.workdir)))), c.want)
		})
	}
}

func TestTheChecksumFollowsContentNamesAndModesAndNotTimes(t *testing.T) {
	sum := func(script string) string {
		return expect.Must(expect.Must(Scan(made(t, "put a d/b; "+script))).Checksum())
	}
	for script, same := range map[string]bool{"touch -d 2001-01-01 a": true, "echo b >a": false, "chmod +x a": false, "mv a c": false, "mkdir e": false} {
		expect.Equal(t, sum(script) == sum("true"), same)
	}
}

func TestAFolderThatIsTooLargeIsRefusedWithItsLargestFiles(t *testing.T) {
	_, err := Scan(made(t, "put small; truncate -s 900G huge.pt; mkdir data; truncate -s 1G data/set"))
	expect.ErrorWith(t, err, "at most 1.0 GiB are sent")
	expect.ErrorWith(t, err, "900.0 GiB  \"huge.pt\"\n     1.0 GiB  \"data/set\"")

	noise := made(t, "truncate -s 8M zeros")
	expect.Must(0, errorOf(expect.Must(Scan(noise)).CompressWithin(1<<20)))
	random := make([]byte, 2<<20)
	expect.Must(rand.Read(random))
	expect.Error(t, os.WriteFile(filepath.Join(noise, "random"), random, 0o600), "")
	expect.Error(t, errorOf(expect.Must(Scan(noise)).CompressWithin(1<<20)), ErrBeyondLimit.Error())
}

func errorOf(_ []byte, _ string, err error) error { return err }

func TestAFileThatChangesMeanwhileIsNotSentInPart(t *testing.T) {
	for _, size := range []int64{1, 100} {
		f := expect.Must(Scan(made(t, "put log")))
		expect.Error(t, os.Truncate(filepath.Join(f.Path, "log"), size), "")
		_, err := f.Checksum()
		expect.ErrorWith(t, err, `"log" changed while it was read`)
	}
}
