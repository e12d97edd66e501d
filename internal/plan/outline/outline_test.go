package outline_test

import (
	"testing"
	"time"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/outline"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/world"
)

func TestADeletedJobKeepsItsRunWhileItsPodsStop(t *testing.T) {
	for name, collected := range map[string]bool{"with its state": false, "after its state was collected": true} {
		t.Run(name, func(t *testing.T) {
			w := world.New()
			owner := w.Workload("a", 1, true)
			pod := w.Pod(owner, 0, protocol.PodSettings{Record: "s3://records"})
			w.After(0)
			live := outline.Job(w.Plan)

			owner.Gone = true
			w.Delete(pod)
			if collected {
				w.State = facts.State{}
			}
			w.After(time.Second)
			deleted := outline.Job(w.Plan)
			if live.Run == "" || live.Deleted || deleted.Run != live.Run || !deleted.Deleted {
				t.Errorf("live: %+v\ndeleted: %+v", live, deleted)
			}
		})
	}
}
