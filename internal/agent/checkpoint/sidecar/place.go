package sidecar

import (
	"net"
	"strconv"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/protocol"
)

// standing is a keeper's among those that share its checkpoint. Under jobwire.io/size it comes from the wrapper, and else from the controller.
type standing struct {
	protocol.Sidecars
	tenure protocol.Tenure
	// place is nil without jobwire.io/size.
	place *protocol.Place
	// isDisplaced says that it has been the committer, and must start again to have another rank.
	isDisplaced bool
}

func (s standing) leads() bool { return s.CommitterRank == s.tenure.Rank }

func (s standing) expected() commit.RanksExpected {
	if s.place == nil {
		return commit.RanksExpected{Ranks: s.Ranks}
	}
	return commit.RanksExpected{Ranks: [][2]int{{0, len(s.place.Since) - 1}}, Place: s.place}
}

func (k *keeper) standing() standing {
	if !k.IsSized {
		return standing{Sidecars: k.Group(), tenure: protocol.Tenure{Rank: k.Rank}}
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	s := standing{Sidecars: protocol.Sidecars{CommitterRank: -1}, place: k.place, isDisplaced: k.isDisplaced}
	if k.place != nil {
		s.Sidecars = protocol.Sidecars{Committer: net.JoinHostPort(k.place.Committer, strconv.Itoa(k.port))}
		s.tenure = k.place.Tenure()
	}
	return s
}

// followPlace takes what a step of the member has brought.
func (k *keeper) followPlace(effects commit.MemberEffects) {
	if effects.TenureBegins == nil && effects.Placed == nil && !effects.Displaced {
		return
	}
	if begins := effects.TenureBegins; begins != nil {
		k.member.outputs.changeRank(begins.Rank, !begins.IsFirst)
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.isDisplaced = effects.Displaced
	if !effects.Displaced {
		k.place = effects.Placed
	}
	k.groupChanged.Signal()
}
