package folder

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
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
		"never a repository or secrets":       {`put a .git/config .env .env.local sub/.envrc sub/.git/x; echo '!.env' >.gitignore`, "", "a"},
		"patterns":                            {`put a.log keep.log data/x sub/data/x top sub/top; printf '# c\n*.log\n!keep.log\ndata/\n/top\n' >.gitignore`, "", "keep.log sub/top"},
		"as Windows saves it":                 {`put a.log b data/x; printf '\xef\xbb\xbf*.log\r\n\r\ndata/ \r\n' >.gitignore`, "", "b"},
		"as PowerShell saves it":              {`put a.log b; printf '\xff\xfe*\0.\0l\0o\0g\0\r\0\n\0' >.gitignore`, "", "b"},
		"a subfolder's own":                   {`put x a/x b/x; echo x >a/.gitignore`, "", "b/x x"},
		"the repository's, from within":       {`git init -q; put p/a p/a.pt p/b p/c; printf '*.pt\n/p/b\n' >.gitignore; echo c >.git/info/exclude`, "p", "a"},
		"from an ignored folder":              {`git init -q; put scratch/a scratch/k.pem; printf 'scratch/\n*.pem' >.gitignore`, "scratch", "a"},
		"no key comes back with its folder":   {`put a conf/b conf/k.pem conf/d/k.pem; printf '*.pem\n!*/\n' >.gitignore`, "", "a conf/b"},
		"outside any repository":              {`put p/a; echo a >.gitignore`, "p", "a"},
		"committed, though a pattern matches": {`git init -q; put a.log b.log; git add a.log; echo '*.log' >.gitignore`, "", "a.log"},
		"deleted, and not yet committed":      {`git init -q; put a b d/c; git add .; rm -r b d; put d`, "", "a d"},
		"a folder that a link has replaced":   {`put secret/a p/d/a p/b; cd p; git init -q; git add .; rm -r d; ln -s ../secret d`, "p", "b"},
		"a clone in a plain folder":           {`put clone/a.log clone/b; git init -q clone; echo '*.log' >.gitignore; echo b >clone/.gitignore`, "", "clone/a.log"},
		"a name that is not UTF-8":            {`put $'\xe9t\xe9/a'`, "", "\xe9t\xe9/a"},
		"the same in a repository":            {`git init -q; put $'\xe9t\xe9/a' ':(x)/b'`, "", ":(x)/b \xe9t\xe9/a"},
		"links": {
			`put p/d/a secret; cd p; ln -s d/a near; ln -s "$PWD/d/a" d/absolute; ln -s ../secret out; ln -s out indirect; ln -s /etc etc; ln -s later dangling; mkfifo pipe`, "p",
			"d/a d/absolute>a dangling>later near>d/a",
		},
	} {
		t.Run(name, func(t *testing.T) {
			expect.Equal(t, filesOf(expect.Must(Scan(filepath.Join(made(t, c.script), c.workdir), nil))), c.want)
		})
	}
}

func TestTheChecksumFollowsContentNamesModesAndTheOrderOfTimes(t *testing.T) {
	sum := func(script string) string {
		return expect.Must(expect.Must(Scan(made(t, "put a d/b; touch -d 2020-01-01 a; "+script), nil)).Checksum())
	}
	for script, same := range map[string]bool{"touch -d 2001-01-01 a": true, "touch -d 2099-01-01 a": false, "echo b >d/b": false, "chmod +x a": false, "mv a c": false, "mkdir e": false} {
		expect.Equal(t, sum(script) == sum("true"), same)
	}
}

func TestAFolderThatIsTooLargeIsRefusedWithItsLargestFiles(t *testing.T) {
	_, err := Scan(made(t, "put small; truncate -s 900G huge.pt; mkdir data; truncate -s 1G data/set"), nil)
	expect.ErrorWith(t, err, "at most 1.0 GiB are sent")
	expect.ErrorWith(t, err, "900.0 GiB  \"huge.pt\"\n     1.0 GiB  \"data/\"")

	noise := made(t, "truncate -s 8M zeros")
	expect.Must(0, errorOf(expect.Must(Scan(noise, nil)).CompressWithin(1<<20)))
	random := make([]byte, 2<<20)
	expect.Must(rand.Read(random))
	expect.Error(t, os.WriteFile(filepath.Join(noise, "random"), random, 0o600), "")
	expect.Error(t, errorOf(expect.Must(Scan(noise, nil)).CompressWithin(1<<20)), ErrBeyondLimit.Error())
}

func errorOf(_ []byte, _ string, err error) error { return err }

func TestAFileThatChangesMeanwhileIsNotSentInPart(t *testing.T) {
	for _, size := range []int64{1, 100} {
		f := expect.Must(Scan(made(t, "put log"), nil))
		expect.Error(t, os.Truncate(filepath.Join(f.Path, "log"), size), "")
		_, err := f.Checksum()
		expect.ErrorWith(t, err, `"log" changed while it was read`)
	}
}

func TestKeysAndEnvironmentsStayAndAreNamed(t *testing.T) {
	const secrets = `put train.py .env venv/pyvenv.cfg venv/lib/a.py conda/conda-meta/history data/x.bin; mkdir -p logs/empty ignored/empty; printf 'data/\nignored/' >.gitignore
		body=$(printf 'A%.0s' {1..88}); begin='-----BEGIN PRIVATE KEY-----'
		printf -- '-----BEGIN OPENSSH PRIVATE KEY-----\r\n%s\r\n' $body >id_rsa
		printf '{"type": "service_account", "private_key": "%s\\n%s"}' "$begin" $body >account.json
		printf '[default]\naws_secret_access_key = %s\n' ${body:0:40} >credentials
		printf 'Access key ID,Secret access key\r\nAKIA,%s\r\n' ${body:0:40} >keys.csv
		printf 'AccountName=a;AccountKey=%s' $body >azure.txt
		printf 'users:\n- user:\n    client-key-data: %s' $body >kubeconfig
		printf 'if line == "%s": key = os.environ["AWS_SECRET_ACCESS_KEY"]' "$begin" >parser.py
		cp id_rsa test.key
	`
	const named = ".env, account.json (it holds a key), azure.txt (it holds a key), conda/ (a virtual environment), credentials (it holds a key), id_rsa (it holds a key), " +
		"keys.csv (it holds a key), kubeconfig (it holds a key), venv/ (a virtual environment)"
	inRepository := made(t, secrets+"git init -q; git add test.key")
	for _, folder := range []string{inRepository, made(t, secrets+"rm test.key")} {
		f := expect.Must(Scan(folder, nil))
		expect.Equal(t, strings.Replace(filesOf(f), "test.key ", "", 1), "parser.py train.py")
		expect.Equal(t, f.Has("test.key"), folder == inRepository)
		expect.Equal(t, strings.Join(f.LeftOut, ", "), named)
		hasFolder := func(name string) bool {
			return slices.ContainsFunc(f.Entries, func(e Entry) bool { return e.Name == name })
		}
		expect.Equal(t, []bool{hasFolder("logs/empty"), hasFolder("ignored")}, []bool{true, false})

		included := expect.Must(Scan(folder, []string{"id_*", "data/", "venv/lib/a.py"}))
		expect.Equal(t, strings.Replace(filesOf(included), "test.key ", "", 1), "data/x.bin id_rsa parser.py train.py venv/lib/a.py")
	}
}

func TestARepositoryThatGitCannotReadIsNotSentByGuesswork(t *testing.T) {
	folder := made(t, "git init -q; put a")
	t.Setenv("PATH", t.TempDir())
	_, err := Scan(folder, nil)
	expect.ErrorWith(t, err, "asking git which files")
}
