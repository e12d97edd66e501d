package logs

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"sync"
)

// Printer writes lines, each after its member's name. A program's own text is passed on as it is, as kubectl does.
type Printer struct {
	Out                io.Writer
	Colour, Timestamps bool

	mutex sync.Mutex
	width int
	// marked has the attempts whose start has been shown.
	marked map[int]bool
	err    error
}

// fit widens the column of names.
func (p *Printer) fit(member string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.width = max(p.width, len(member))
}

func (p *Printer) print(s *source, l line) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	const bold, green, colours = 1, 32, 5
	head := fmt.Sprintf("%-*s | ", p.width, s.member)
	colour := green + s.rank%colours
	if l.Starts {
		if p.marked[l.Attempt] {
			return
		} else if p.marked == nil {
			p.marked = map[int]bool{}
		}
		head = fmt.Sprintf("--- attempt %d ---", l.Attempt)
		colour = bold
		p.marked[l.Attempt] = true
	}
	if p.Colour {
		head = fmt.Sprintf("\x1b[%dm%s\x1b[0m", colour, head)
	}
	if p.Timestamps {
		head = l.At.UTC().Format("2006-01-02T15:04:05.000Z ") + head
	}
	// A progress bar goes back to the line's start, and would erase the name.
	_, err := fmt.Fprintln(p.Out, head+strings.ReplaceAll(strings.Trim(l.Text, "\r"), "\r", "\r"+head))
	p.err = cmp.Or(p.err, err)
}

func (p *Printer) failure() error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.err
}
