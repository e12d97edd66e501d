package restart

import (
	"time"

	"jobwire.io/jobwire/internal/protocol/stacks"
)

// survey is one round of asking all members where their processes are.
type survey struct {
	id, attempt int
	beganAt     time.Time
	// forStall says that the attempt is stopped at its end.
	forStall bool
	// asked has the members in order, and unanswered those that are still waited for.
	asked      []*peer
	unanswered map[*peer]bool
	collector  stacks.Collector
}

// beginSurvey joins the survey that is under way, if there is one.
func (c *Coordinator) beginSurvey(forStall bool) {
	if c.survey != nil {
		c.survey.forStall = c.survey.forStall || forStall
		return
	}
	c.surveys++
	s := &survey{id: c.surveys, attempt: max(c.tally.Started-1, 0), beganAt: c.now, forStall: forStall, unanswered: map[*peer]bool{}}
	for _, p := range c.peers {
		s.asked = append(s.asked, p)
		s.unanswered[p] = true
		c.send(p, Order{Survey: s.id})
	}
	c.survey = s
	c.endSurveyIfDue()
}

func (c *Coordinator) takeStacks(p *peer, id int, summary stacks.Summary) {
	if s := c.survey; s != nil && s.id == id && s.unanswered[p] {
		delete(s.unanswered, p)
		s.collector.Add(c.memberOf(p), summary)
		c.endSurveyIfDue()
	}
}

func (c *Coordinator) endSurveyIfDue() {
	s := c.survey
	if s == nil || (len(s.unanswered) > 0 && c.now.Sub(s.beganAt) < SurveyTimeout) {
		return
	}
	for _, p := range s.asked {
		if s.unanswered[p] {
			s.collector.Add(c.memberOf(p), stacks.Summary{Absence: stacks.Unanswered})
		}
	}
	c.survey = nil
	c.effects.Surveyed = s.collector.Report(s.attempt, s.beganAt)
	// A program may have gone on meanwhile.
	if s.forStall && c.stalled() {
		c.stopStalled(c.effects.Surveyed)
	}
	c.noteSilence(c.effects.Surveyed)
}

func (c *Coordinator) memberOf(p *peer) stacks.Member {
	return stacks.Member{Rank: c.rankOf(p), Name: p.Name, Container: p.Container, Node: p.Node}
}

// answerSurvey has the driver look at the processes, if there are any.
func (m *Member) answerSurvey(id int) {
	switch {
	case m.HasProcesses():
		m.effects.Survey = id
	case m.phase == Done:
		m.sendStacks(Surveyed{id, stacks.Summary{Absence: stacks.Finished}})
	default:
		m.sendStacks(Surveyed{id, stacks.Summary{Absence: stacks.NotRunning}})
	}
}

func (m *Member) sendStacks(e Surveyed) {
	if m.session == nil {
		return
	}
	m.sendStatus()
	status := &m.effects.Send[len(m.effects.Send)-1]
	status.Survey = e.ID
	status.Stacks = &e.Summary
}
