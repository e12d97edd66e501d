package logs

import (
	"context"
	"fmt"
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
	newest := map[[2]string]*source{}
	for _, s := range sources {
		pod := s.pod.Load()
		isLive[recordedAs(pod)] = true
		if key := [2]string{pod.MemberName(), s.container}; newest[key] == nil || pod.Created().After(newest[key].pod.Load().Created()) {
			newest[key] = s
		}
	}
	found, err := v.Record.Logs(ctx, recordstore.Query{Attempt: v.Attempt, Tail: v.Tail, Wants: func(part record.Part) bool { return !isLive[part.Pod] && v.wantsPart(part) }})
	if err != nil {
		return sources, err
	}
	containers := map[string]int{}
	for _, log := range found {
		containers[log.Member]++
	}
	for _, log := range found {
		s := newest[[2]string{log.Member, log.Container}]
		if s == nil {
			s = &source{member: escaped(log.Member), rank: log.Rank, container: log.Container, attempt: noAttempt}
			if containers[log.Member] > 1 {
				s.member += "/" + escaped(log.Container)
			}
			v.fit(s.member)
			sources = append(sources, s)
		}
		s.recorded = log
	}
	slices.SortStableFunc(sources, func(a, b *source) int { return a.rank - b.rank })
	return sources, nil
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
func (s *source) readRecorded(ctx context.Context, hasAttempts bool, use func(line)) error {
	return s.recorded.Read(ctx, func(recorded record.Line) {
		l := line{At: recorded.At, Attempt: noAttempt, Text: escaped(recorded.Text)}
		if hasAttempts {
			l.Attempt = recorded.Attempt
		}
		// The kubelet's lines are told apart by their times, and another node's clock must not hide any.
		new(source).take(l, use)
	})
}

// escaped keeps a record's text from steering the terminal. A carriage return stays, since the printer writes the member's name again after one.
func escaped(text string) string {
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
