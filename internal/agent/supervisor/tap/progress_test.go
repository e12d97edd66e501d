package tap

import (
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestWhatCountsAsProgress(t *testing.T) {
	for _, c := range []struct {
		pattern string
		// writes are parted by "|", and want has a sign for each.
		writes, want string
	}{
		{"", "a|\n", "++"},
		{`^step \d`, "heartbeat\n|step 1\n|no step 2\n", "-+-"},
		{`^step \d`, "st|ep| 1\n", "--+"},
		{`done$`, "done\r\n|10%\rdone\r20%", "++"},
		{`step`, "step|.|.\n|step", "+--+"},
		{`^end`, "x|end\n", "--"},
		{`end$`, strings.Repeat("x", 3*maxLine) + "e|nd\n", "-+"},
	} {
		got, now := "", time.Now()
		p := &progress{report: func() { got = got[:len(got)-1] + "+" }}
		if c.pattern != "" {
			p.pattern = regexp.MustCompile(c.pattern)
		}
		for write := range strings.SplitSeq(c.writes, "|") {
			got, now = got+"-", now.Add(time.Second)
			p.see(now, []byte(write))
		}
		if got != c.want || len(p.line) > maxLine {
			t.Errorf("%q in %.40q: want %s, got %s", c.pattern, c.writes, c.want, got)
		}
	}
}
