package detect

import (
	"fmt"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/snapshotmsg"
)

func TestVeryManyPartsThatAreReplacedOneByOneAreOneSave(t *testing.T) {
	const parts = 3 * maxSightings
	now := time.Unix(1e9, 0)
	d := New(Settings{Quiet: 5 * time.Second, Cycles: true, Ranks: []int{0}, Since: now, MaxFiles: 2 * parts})
	seq := 0
	happen := func(kind snapshotmsg.EventKind, save, part int) {
		seq++
		now = now.Add(100 * time.Microsecond)
		d.Add(0, []snapshotmsg.Event{{Seq: seq, At: now, Kind: kind, Path: fmt.Sprintf("save-%d-part-%d", save, part), Size: 1}})
		d.Advance(now, 0)
	}
	for save := 1; save <= 2; save++ {
		for part := range parts {
			if save > 1 {
				happen(snapshotmsg.Removed, save-1, part)
			}
			happen(snapshotmsg.Closed, save, part)
			if d.TakeCut() != nil {
				t.Fatalf("save %d was cut after part %d", save, part)
			}
		}
		now = now.Add(10 * time.Second)
		d.Advance(now, 0)
		if d.TakeCut() == nil {
			t.Fatalf("save %d was not cut: %s", save, d.Concern().Why)
		}
	}
}
