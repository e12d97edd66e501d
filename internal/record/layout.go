package record

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// The names within a run's folder.
const (
	JobFile       = "job.json"
	MembersFolder = "members/"
	LogsFolder    = "logs/"
	StacksFolder  = "stacks/"
	// RunsFolder is beside the runs' folders. It has an empty file for each, so that they are found without listing their logs.
	RunsFolder = ".jobwire-runs/"
)

// A container's log of one attempt keeps this many bytes of its start, and of its end.
const (
	HeadBytes = 8 << 20
	TailBytes = 8 << 20
)

// StacksFile returns the name of a stalled attempt's stacks.
func StacksFile(attempt int) string { return fmt.Sprintf("%s%06d.json", StacksFolder, attempt) }

// AttemptFolder returns where an attempt's logs are. A job that has no attempts has them all in that of attempt 0.
func AttemptFolder(attempt int) string { return fmt.Sprintf("%s%06d/", LogsFolder, attempt) }

// Pod is one pod of a member. Ungated is in milliseconds of Unix time.
type Pod struct {
	Rank    int
	Member  string
	Ungated int64
}

// File returns the name of the pod's Member.
func (p Pod) File() string {
	return fmt.Sprintf("%s%d.%s.%d.json", MembersFolder, p.Rank, p.Member, p.Ungated)
}

// Part is one file of a log. Opened is when the log was begun, in milliseconds of Unix time.
type Part struct {
	Pod
	Attempt   int
	Container string
	Opened    int64
	Number    int
}

// File returns the part's name. Those of one container sort as their lines do.
func (p Part) File() string {
	return fmt.Sprintf("%s%d.%s.%s.%d.%d.%09d.log", AttemptFolder(p.Attempt), p.Rank, p.Member, p.Container, p.Ungated, p.Opened, p.Number)
}

// Compare orders the parts of one member's container.
func (p Part) Compare(other Part) int {
	return cmp.Or(cmp.Compare(p.Ungated, other.Ungated), cmp.Compare(p.Opened, other.Opened), cmp.Compare(p.Number, other.Number))
}

var (
	podFile  = regexp.MustCompile(`^` + MembersFolder + `(\d+)\.([^/]+)\.(\d+)\.json$`)
	partFile = regexp.MustCompile(`^` + LogsFolder + `(\d+)/(\d+)\.([^/]+)\.([^./]+)\.(\d+)\.(\d+)\.(\d+)\.log$`)
)

// number reads digits. Too many give the largest number.
func number(digits string) int64 {
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}

// ParsePod is the reverse of Pod.File, and reports whether a name is one of those.
func ParsePod(name string) (Pod, bool) {
	f := podFile.FindStringSubmatch(name)
	if f == nil {
		return Pod{}, false
	}
	return Pod{Rank: int(number(f[1])), Member: f[2], Ungated: number(f[3])}, true
}

// ParsePart is the reverse of Part.File, and reports whether a name is one of those.
func ParsePart(name string) (Part, bool) {
	f := partFile.FindStringSubmatch(name)
	if f == nil {
		return Part{}, false
	}
	pod := Pod{Rank: int(number(f[2])), Member: f[3], Ungated: number(f[5])}
	return Part{Pod: pod, Attempt: int(number(f[1])), Container: f[4], Opened: number(f[6]), Number: int(number(f[7]))}, true
}

const lineTime = "2006-01-02T15:04:05.000000Z "

// AppendLines adds output to a part's text, with a time in front of each line.
func AppendLines(text []byte, at time.Time, output []byte) []byte {
	stamp := at.UTC().Format(lineTime)
	for line := range bytes.Lines(output) {
		text = append(text, stamp...)
		text = append(text, bytes.TrimSuffix(line, []byte("\n"))...)
		text = append(text, '\n')
	}
	return text
}

// LastFrameAt returns where the text of a line starts that no carriage return has replaced, as one does in a progress bar.
func LastFrameAt(line string) int {
	return strings.LastIndexByte(strings.TrimRight(line, "\r\n "), '\r') + 1
}

// Line is one of a log's.
type Line struct {
	At      time.Time
	Attempt int
	Text    string
}

// Lines reads a part's text. A line with no time keeps all its text, and has the time of the one before.
func (p Part) Lines(text string) (lines []Line) {
	at := time.UnixMilli(p.Opened)
	for line := range strings.Lines(text) {
		if stamp, err := time.Parse(lineTime, line[:min(len(line), len(lineTime))]); err == nil {
			at = stamp
			line = line[len(lineTime):]
		}
		lines = append(lines, Line{At: at, Attempt: p.Attempt, Text: strings.TrimSuffix(line, "\n")})
	}
	return lines
}
