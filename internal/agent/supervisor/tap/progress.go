package tap

import (
	"bytes"
	"regexp"
	"time"
)

const (
	// maxLine is as much of a line as the pattern is sure to see.
	maxLine = 4 << 10
	// progressInterval is how often progress is reported at most, which spares matching most lines.
	progressInterval = 100 * time.Millisecond
)

// Progress returns a watcher for one stream, which reports a line that matches a pattern. With no pattern, any output is progress.
func Progress(pattern *regexp.Regexp, report func()) Watcher {
	p := &progress{pattern: pattern, report: report}
	return p.see
}

// progress finds signs of progress in one stream.
type progress struct {
	pattern *regexp.Regexp
	report  func()
	// line is the end of a line that is not complete. Nothing is matched before nextCheck, since progress has just been reported.
	line      []byte
	nextCheck time.Time
}

// see looks at more output. It takes a carriage return for a line's end, as progress bars do. It matches a line that has no end yet, too.
func (p *progress) see(now time.Time, output []byte) {
	if !now.Before(p.nextCheck) && (p.pattern == nil || p.matches(output)) {
		p.nextCheck = now.Add(progressInterval)
		p.report()
	}
	if p.pattern != nil {
		if end := bytes.LastIndexAny(output, "\r\n"); end >= 0 {
			p.line = p.line[:0]
			output = output[end+1:]
		}
		p.line = append(p.line, output[max(len(output)-maxLine, 0):]...)
		p.line = p.line[:copy(p.line, p.line[max(len(p.line)-maxLine, 0):])]
	}
}

func (p *progress) matches(output []byte) bool {
	// What has matched already must not count again each time that its line grows.
	start := p.line
	if p.pattern.Match(start) {
		start = nil
	}
	for len(output) > 0 {
		line, rest, _ := bytes.Cut(output, []byte("\n"))
		for part := range bytes.SplitSeq(line, []byte("\r")) {
			if len(start) > 0 {
				part = append(start[:len(start):len(start)], part...)
				start = nil
			}
			if len(part) > 0 && p.pattern.Match(part) {
				return true
			}
		}
		output = rest
	}
	return false
}
