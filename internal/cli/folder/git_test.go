package folder

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"jobwire.io/jobwire/test/expect"
)

// randomRepository returns a script that fills the present folder, and commits some of it whatever the patterns say.
func randomRepository(random *rand.Rand) (script string) {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for _, folder := range []string{".", "a", "a/b", "conf"} {
		for _, name := range []string{"x", "k.pem", "y z", ".env"} {
			script += fmt.Sprintf("put '%s/%s'\n", folder, name)
			if random.IntN(4) == 0 {
				script += fmt.Sprintf("git add -f '%s/%s'\n", folder, name)
			}
		}
		for range random.IntN(3) {
			script += fmt.Sprintf("echo '%s%s' >>%s\n", pick("", "", "!"), pick("*.pem", "*/", "conf/*", "x", "/a", "b/", "*", "sub", "y*"), pick(folder+"/.gitignore", "$(git rev-parse --git-path info/exclude)"))
		}
	}
	return script + "git commit -q --allow-empty -m some\n"
}

func TestWhatIsSentIsWhatGitLists(t *testing.T) {
	home := t.TempDir()
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(home, "config"))
	config := "[user]\nname=test\nemail=test@example.com\n[protocol \"file\"]\nallow=always\n[core]\nexcludesFile=" + filepath.Join(home, "ignore")
	expect.Error(t, os.WriteFile(filepath.Join(home, "config"), []byte(config), 0o644), "")
	for seed := range uint64(24) {
		random := rand.New(rand.NewPCG(seed, 0))
		expect.Error(t, os.WriteFile(filepath.Join(home, "ignore"), []byte([]string{"", "*.pem", "y*"}[seed%3]), 0o644), "")
		script := "git init -q library; cd library\n" + randomRepository(random) + "cd ..; git init -q main; cd main\n" + randomRepository(random)
		folder := "main"
		if seed%2 == 1 {
			folder = "tree"
			script += "git worktree add -q ../tree; cd ../tree\n" + randomRepository(random)
		}
		script += "git submodule -q add -f ../library sub; cd sub\n" + randomRepository(random)
		folder = filepath.Join(made(t, script), folder)
		if seed%8 >= 6 {
			folder = filepath.Join(folder, "sub")
		}

		// This is another way to ask than the product's.
		const ask = `git ls-files -z --cached --recurse-submodules; git ls-files -z --others --exclude-standard
			git submodule -q foreach 'git ls-files -z --others --exclude-standard | sed -z "s|^|$sm_path/|"'`
		asking := exec.Command("bash", "-ec", ask)
		asking.Dir = folder
		want := slices.DeleteFunc(split(string(expect.Must(asking.Output()))), func(name string) bool { return strings.HasSuffix(name, ".env") })
		f := expect.Must(Scan(folder, nil))
		var got []string
		for _, e := range f.Entries {
			if !e.Mode.IsDir() {
				got = append(got, e.Name)
			}
		}
		expect.Equal(t, got, slices.Sorted(slices.Values(want)))
		expect.Equal(t, len(f.Commit), 40)
		if t.Failed() {
			t.Fatalf("seed %d:\n%s", seed, script)
		}
	}
}
