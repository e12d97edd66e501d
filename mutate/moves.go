package mutate

import "fmt"

func checkMoves(w *wiring) {
	s := w.settings
	switch {
	case s.MoveAfter == 0 || s.Restarts == nil:
	case w.options.NoMoves:
		s.Refuse("move-after", "this installation of jobwire may not move members; remove this, or set the chart values rbac.moveMembers and rbac.removeLostPods")
	case w.pod.Spec.NodeName != "":
		s.MoveAfter = 0
		w.warn("jobwire.io/move-after has no effect, since nodeName leaves the pod no other node")
	case s.MoveAfter > s.Restarts.Max && !w.restartsForEver():
		w.warn(fmt.Sprintf("the job fails for good before %d attempts can fail on one node, so it leaves only nodes that are marked for removal; raise jobwire.io/max-restarts", s.MoveAfter))
	}
}
