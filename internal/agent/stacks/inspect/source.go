package inspect

import (
	"bufio"
	"os"
	"path"
	"regexp"
	"strings"

	"jobwire.io/jobwire/internal/protocol/stacks"
)

// asynchronousWait matches the calls that wait, or poll, for an operation that was begun earlier. They are written in C++, and have no frame.
var asynchronousWait = regexp.MustCompile(`\b(wait|wait_all|is_completed|done|synchronize|Wait|Waitall|Test)\(`)

// awaitsOperation reports whether a thread's line is such a call. The line before counts too, since it may be the loop that polls.
// The source is only looked at, and never shown.
func awaitsOperation(pid int, thread stacks.Thread) bool {
	own, inOwnCode := thread.Frames.Own()
	innermost := thread.Frames[0]
	if !inOwnCode || (innermost != own && !strings.HasPrefix(innermost.File, "torch/")) {
		return false
	}
	name := own.File
	if !path.IsAbs(name) {
		name = procFile(pid, "cwd/"+name)
	}
	source, err := os.Open(name)
	if err != nil {
		return false
	}
	defer source.Close()
	lines := bufio.NewScanner(source)
	for number := 1; number <= own.Line && lines.Scan(); number++ {
		isLoopAbove := number == own.Line-1 && strings.HasPrefix(strings.TrimSpace(lines.Text()), "while ")
		if (number == own.Line || isLoopAbove) && asynchronousWait.Match(lines.Bytes()) {
			return true
		}
	}
	return false
}
