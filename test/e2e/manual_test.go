//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"jobwire.io/jobwire/test/expect"
)

// shell returns a function that runs scripts as a reader of the manual would, with the test's namespace as the default.
func (s *space) shell() func(script string) string {
	config := filepath.Join(s.TempDir(), "kubeconfig")
	s.Must(os.WriteFile(config, []byte(s.kubectl("config", "view", "--raw")), 0o600))
	env := append(slices.Clone(s.env), "KUBECONFIG="+config)
	s.must(command(env, "kubectl", "config", "set-context", "--current", "--namespace", s.ID))
	return func(script string) string {
		s.Helper()
		return s.must(command(env, "bash", "-ec", script))
	}
}

// follow runs a page's commands in order, and expects each line of a console block from the commands in front of it.
// It returns all that they have printed.
func (s *space) follow(page string) (all string) {
	s.Helper()
	shell, last := s.shell(), ""
	for _, block := range regexp.MustCompile("(?s)```(sh|console)\n(.*?)```").FindAllStringSubmatch(page, -1) {
		if block[1] == "console" {
			s.Contains(last, strings.Split(block[2], "\n")...)
			continue
		}
		last = shell("export PATH=$PWD/dist:$PATH\n" + block[2])
		all += last
	}
	return all
}

// The tutorial's first step is what test/e2e/run has done.
func TestTheTutorial(t *testing.T) {
	s := parallel(t)
	_, steps, _ := strings.Cut(string(expect.Must(os.ReadFile("docs/tutorial.md"))), "\n## 2.")
	s.Cleanup(func() { s.Must(os.RemoveAll("bin/tutorial")) })
	_, resumed, _ := strings.Cut(s.follow(steps), "--- attempt 1 ---")
	s.Equal(fmt.Sprint(regexp.MustCompile(`rank 0 of 2 starts at step [1-9]`).MatchString(resumed)), "true")
}

// No image of PyTorch can be pulled here. So where a page names "trainer:1", a profile mounts PyTorch into a bare image.
func TestTheHowTos(t *testing.T) {
	leaveToFull(t)
	t.Parallel()
	for _, name := range []string{"train", "hang", "preemption", "history", "chain", "sweep", "serve", "volumes"} {
		t.Run(name, func(t *testing.T) {
			s, store := withS3(t)
			s.use(store)
			s.Cleanup(func() { s.Must(os.RemoveAll("bin/" + name)) })
			page := string(expect.Must(os.ReadFile("docs/how-to/" + name + ".md")))
			if strings.Contains(page, "--image trainer:1") {
				page = strings.ReplaceAll(page, "--image trainer:1", strings.Join(s.pyTorchImage(), " "))
			}
			if strings.Contains(page, "pvc://checkpoints") {
				s.claim("checkpoints", s.TempDir())
			}
			s.follow(page)
		})
	}
}
