package logs

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/record"
	"jobwire.io/jobwire/internal/record/recordstore"
)

// withRecorded adds the lines that only the record still has. A member that has a pod gets them in front of that pod's own.
func (v *Viewer) withRecorded(ctx context.Context, sources []*source) ([]*source, error) {
	if v.Record == nil {
		return sources, nil
	}
	isLive := map[record.Pod]bool{}
	ofPod := map[podsLog]*source{}
	newest := map[[2]string]*source{}
	for _, s := range sources {
		pod := s.pod.Load()
		isLive[recordedAs(pod)] = true
		ofPod[podsLog{recordedAs(pod), s.container}] = s
		if key := [2]string{pod.MemberName(), s.container}; newest[key] == nil || pod.Created().After(newest[key].pod.Load().Created()) {
			newest[key] = s
		}
	}
	found, err := v.Record.Logs(ctx, recordstore.Query{Attempt: v.Attempt, Tail: v.tailWithMarks(), Wants: v.wantsPart, Apart: func(pod record.Pod) bool { return isLive[pod] }})
	if err != nil {
		return sources, err
	}
	for _, log := range found {
		if s := ofPod[podsLog{log.Pod, log.Container}]; s != nil {
			s.rotated = log
		}
	}
	found = slices.DeleteFunc(found, func(log *recordstore.Log) bool { return isLive[log.Pod] })
	containers := map[string]int{}
	for _, log := range found {
		containers[log.Member]++
	}
	for _, log := range found {
		s := newest[[2]string{log.Member, log.Container}]
		if s == nil {
			s = &source{member: spelt(log.Member), rank: log.Rank, container: log.Container, attempt: noAttempt}
			if containers[log.Member] > 1 {
				s.member += "/" + spelt(log.Container)
			}
			v.fit(s.member)
			sources = append(sources, s)
		}
		s.recorded = log
	}
	slices.SortStableFunc(sources, func(a, b *source) int { return a.rank - b.rank })
	return sources, nil
}

type podsLog struct {
	pod       record.Pod
	container string
}

func recordedAs(pod *facts.Pod) record.Pod {
	as := record.Pod{Rank: pod.Rank, Member: pod.MemberName()}
	if writer := pod.Signal().Writer; writer != nil {
		as.Ungated = writer.Ungated.UnixMilli()
	}
	return as
}

func (c Choice) wantsPart(part record.Part) bool {
	role := part.Member[:max(strings.LastIndexByte(part.Member, '-'), 0)]
	switch {
	case len(c.Ranks) > 0 && !slices.Contains(c.Ranks, part.Rank):
	case len(c.Roles) > 0 && !slices.ContainsFunc(c.Roles, func(chosen string) bool { return job.Role(chosen) == role }):
	case c.Pod != "" && c.Member != part.Member:
	case c.Container != "" && c.Container != part.Container:
	default:
		return true
	}
	return false
}

// readRecorded passes on the record's lines, each in the attempt that it was recorded in.
func (v *Viewer) readRecorded(ctx context.Context, s *source, use func(line)) error {
	return s.recorded.Read(ctx, func(recorded record.Line) bool {
		v.passRecorded(recorded, use)
		return true
	})
}

func (v *Viewer) passRecorded(recorded record.Line, use func(line)) {
	l := line{At: recorded.At, Attempt: noAttempt, Text: escaped(recorded.Text, v.Colour)}
	if v.Record.Job.Together {
		l.Attempt = recorded.Attempt
	}
	// The kubelet's lines are told apart by their times, and another node's clock must not hide any.
	new(source).take(l, use)
}

// sequence matches what a program sends to colour its text, or to move the cursor.
var sequence = regexp.MustCompile("\x1b\\[[0-?]*[ -/]*[@-~]")

var colourSequence = regexp.MustCompile("^\x1b\\[[0-9;]*m$")

// escaped keeps a record's text from steering the terminal, but for its colours if they are wanted.
func escaped(text string, withColour bool) string {
	var safe strings.Builder
	from, isColoured := 0, false
	for _, at := range sequence.FindAllStringIndex(text, -1) {
		safe.WriteString(spelt(text[from:at[0]]))
		if found := text[at[0]:at[1]]; withColour && colourSequence.MatchString(found) {
			safe.WriteString(found)
			isColoured = true
		}
		from = at[1]
	}
	safe.WriteString(spelt(text[from:]))
	if isColoured {
		safe.WriteString("\x1b[0m")
	}
	return safe.String()
}

// spelt spells control characters out. A carriage return stays, since the printer writes the member's name again after one.
func spelt(text string) string {
	steers := func(r rune) bool { return unicode.IsControl(r) && r != '\t' && r != '\r' }
	text = strings.ToValidUTF8(text, "\uFFFD")
	if !strings.ContainsFunc(text, steers) {
		return text
	}
	var safe strings.Builder
	for _, r := range text {
		if steers(r) {
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// recordUnread says what becomes of a record that cannot be read. It is no more than a warning while there are pods to read.
func (v *Viewer) recordUnread(err error, sources []*source) error {
	if err == nil {
		return nil
	}
	if len(sources) == 0 {
		return fmt.Errorf("reading the record: %w", err)
	}
	v.Warn("the lines of deleted pods are missing, since the record cannot be read: " + err.Error())
	return nil
}
