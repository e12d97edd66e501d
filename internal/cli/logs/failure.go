package logs

import (
	"regexp"
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/protocol"
)

const (
	// failureLines is as much as a stack trace usually takes, and maxFailureLines as much as a deep one does.
	failureLines, maxFailureLines = 30, 200
	// searchedLines is how far from a log's end a failure is looked for.
	searchedLines = 1000

	tracebackStart = "Traceback (most recent call last):"
)

var (
	// workerFailed is torchrun's line for a worker that has exited. Its own traceback and summary follow.
	workerFailed = regexp.MustCompile(`elastic.*\bfailed \(exitcode: `)
	// launcherFrame is in the traceback with which accelerate passes on a single worker's exit code.
	launcherFrame = regexp.MustCompile(`accelerate.commands.launch\.py.*, in simple_launcher`)
)

// failureIn returns the range of lines that show how a program has failed. It leaves out what a launcher adds about itself.
func failureIn(lines []string) (start, end int) {
	end = len(lines)
	if at := lastIndex(lines, workerFailed.MatchString); at >= 0 {
		end = at + 1
	} else if at := lastIndex(lines, launcherFrame.MatchString); at >= 0 {
		end = max(lastIndex(lines[:at], startsTraceback), 1)
	}
	start = max(end-failureLines, 0)
	if at := lastIndex(lines[:end], startsTraceback); at >= 0 && end-at <= maxFailureLines {
		start = min(start, at)
	}
	return start, end
}

// exception matches the last line of a traceback, after whatever torch puts in front of it.
var exception = regexp.MustCompile(`\| (\[\w+\]: ?)?[\w.]*(Error|Exception|Interrupt)\b(:|$)`)

// LastWords returns the line that best says why a program has failed, of those that a viewer has printed for Failure.
func LastWords(printed string) string {
	lines := slices.DeleteFunc(strings.Split(printed, "\n"), func(line string) bool {
		_, text, _ := strings.Cut(line, " | ")
		return strings.TrimSpace(text) == ""
	})
	isTheProgramsOwn := func(line string) bool { return !strings.Contains(line, "| "+protocol.MessagePrefix) }
	for _, matches := range []func(string) bool{exception.MatchString, isTheProgramsOwn} {
		if at := lastIndex(lines, matches); at >= 0 {
			return lines[at]
		}
	}
	return ""
}

func startsTraceback(line string) bool { return strings.Contains(line, tracebackStart) }

func lastIndex(lines []string, matches func(string) bool) int {
	for i, line := range slices.Backward(lines) {
		if matches(line) {
			return i
		}
	}
	return -1
}
