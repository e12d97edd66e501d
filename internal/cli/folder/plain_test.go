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

func TestOutsideARepositoryWhatIsLeftOutIsWhatGitWouldIgnore(t *testing.T) {
	folders := []string{".", "a", "a/b", "[c]", "{a,b}"}
	names := []string{"x", "x.pem", "y ", "#z", "!w", "{x,y}"}
	words := []string{"a", "b", "x", "*", "**", "*.pem", "?", "[a-c]", "[!x]", `\[c\]`, "{a,b}", "{x,y}", `y\ `, `\#z`, `\!w`, "#z"}
	top, repository := t.TempDir(), made(t, "git init -q")
	for _, folder := range folders {
		expect.Error(t, os.MkdirAll(filepath.Join(top, folder), 0o755), "")
		for _, name := range names {
			expect.Error(t, os.WriteFile(filepath.Join(top, folder, name), nil, 0o644), "")
		}
	}
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
		var shown string
		for _, folder := range folders {
			var text string
			for range random.IntN(4) {
				pattern := pick(words...)
				if random.IntN(3) == 0 {
					pattern += "/" + pick(words...)
				}
				text += pick("", "", "!") + pick("", "", "/") + pattern + pick("", "", "/") + pick("", "", "  ") + "\n"
			}
			expect.Error(t, os.WriteFile(filepath.Join(top, folder, ".gitignore"), []byte(text), 0o644), "")
			shown += fmt.Sprintf("%s: %q\n", folder, text)
		}
		listed := expect.Must(exec.Command("git", "--git-dir", repository+"/.git", "--work-tree", top, "-C", top, "ls-files", "-z", "--others", "--exclude-per-directory=.gitignore").Output())
		want := strings.FieldsFunc(string(listed), func(r rune) bool { return r == 0 })
		var got []string
		for _, e := range expect.Must(Scan(top, nil)).Entries {
			if !e.Mode.IsDir() {
				got = append(got, e.Name)
			}
		}
		expect.Equal(t, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
		if t.Failed() {
			t.Fatalf("seed %d:\n%s", seed, shown)
		}
	}
}
