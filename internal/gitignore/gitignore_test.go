package gitignore

import (
	"strings"
	"testing"

	"jobwire.io/jobwire/test/expect"
)

func TestCover(t *testing.T) {
	for patterns, want := range map[string]string{
		"runs/":          "runs/ runs/a.log x/runs/b",
		"/runs":          "runs/ runs/a.log",
		"./runs/":        "runs/ runs/a.log",
		"runs/**":        "runs/a.log",
		"*.log":          "runs/a.log a.log",
		"*.log !runs/*":  "a.log",
		"x/*/b":          "x/runs/b",
		"runs !*.log":    "runs/ runs/a.log x/runs/b y/runs",
		"*.{log,absent}": "runs/a.log a.log",
	} {
		var got []string
		for _, name := range []string{"runs/", "runs/a.log", "a.log", "x/runs/b", "y/runs"} {
			if bare, folder := strings.CutSuffix(name, "/"); Patterns(strings.Fields(patterns)).Cover(bare, folder) {
				got = append(got, name)
			}
		}
		expect.Equal(t, patterns+": "+strings.Join(got, " "), patterns+": "+want)
	}
}

func TestCheck(t *testing.T) {
	expect.Error(t, Check("logs/"), "")
	expect.Error(t, Check("[a"), `write "[a" as a line of a .gitignore, such as logs/ or *.tmp`)
}
