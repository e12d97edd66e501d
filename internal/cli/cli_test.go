package cli

import (
	"io"
	"testing"

	"jobwire.io/jobwire/test/expect"
)

func TestAnUnknownCommandBelowAnotherFails(t *testing.T) {
	for want, args := range map[string][]string{
		`"jobwire checkpoint" has no command "lst"; did you mean "list"?`: {"checkpoint", "lst"},
		`"jobwire output" has no command "nonsense"; write one of get`:    {"output", "nonsense"},
		"": {"checkpoint"},
	} {
		root := New("jobwire")
		root.SetArgs(args)
		root.SetOut(io.Discard)
		expect.Error(t, root.Execute(), want)
	}
}
