package tap

import (
	"bytes"
	"slices"
	"time"
)

// A bar is first shown after firstFrame. The pause then doubles, so that one which runs for days stays short.
const firstFrame, longestPause = time.Second, 30 * time.Second

// bars ends the line of a progress bar now and then. The kubelet passes nothing of a line on before its end.
type bars struct {
	// openSince is zero unless a line has been begun, and not ended.
	openSince time.Time
	pause     time.Duration
}

// pass returns some output, with a line's end in front of a bar's next frame if one is due.
func (b *bars) pass(now time.Time, output []byte) []byte {
	if end := bytes.LastIndexByte(output, '\n'); end >= 0 {
		*b = bars{}
		if end+1 < len(output) {
			b.openSince = now
		}
		return output
	}
	if b.openSince.IsZero() {
		b.openSince = now
	}
	frame := bytes.IndexByte(output, '\r')
	pause := max(b.pause, firstFrame)
	if frame < 0 || now.Sub(b.openSince) < pause {
		return output
	}
	b.openSince = now
	b.pause = min(2*pause, longestPause)
	return slices.Concat(output[:frame], []byte("\n"), output[frame:])
}
