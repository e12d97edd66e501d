package supervisor

import (
	"os"
	"testing"

	"jobwire.io/jobwire/internal/agent/supervisor/restart"
	"jobwire.io/jobwire/test/expect"
)

func TestRankAndSizeFollowTheOrdersUnlessTheyAreTheUsersOwn(t *testing.T) {
	for own, want := range map[[2]string]string{{"1", "2"}: "5 0 3", {"7", "2"}: "5 7 3", {"1", "9"}: "5 0 9"} {
		t.Setenv(attemptVariable, "")
		t.Setenv(rankVariable, own[0])
		t.Setenv(sizeVariable, own[1])
		w := &wrapper{}
		w.setOrderedVariables(&restart.Start{Attempt: 4, Rank: 1, Size: 2})
		w.setOrderedVariables(&restart.Start{Attempt: 5, Rank: 0, Size: 3})
		expect.Equal(t, os.ExpandEnv("$JOBWIRE_ATTEMPT $JOBWIRE_RANK $JOBWIRE_SIZE"), want)
	}
}
