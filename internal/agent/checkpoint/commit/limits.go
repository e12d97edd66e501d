package commit

import "time"

const (
	// MemberTickInterval is how often a member must get a Tick.
	MemberTickInterval = 500 * time.Millisecond

	// idlePollInterval is how often the committer asks for the members' state, and busyPollInterval how often until the files are at rest.
	// Together they let the upload of a proven save begin within half a second.
	idlePollInterval = 250 * time.Millisecond
	busyPollInterval = 80 * time.Millisecond
	// pollIntervalPerMember keeps a large job's committer from doing nothing else.
	pollIntervalPerMember = time.Millisecond
	// syncTimeout is how long a member waits for its latest file events before it answers with those that it has.
	syncTimeout = time.Second

	// answerTimeout is how long a member, or an operation of its, may show no progress before it is named.
	// It is above the store's own limit for a request that does not move, and leaves time to tell users within a minute.
	answerTimeout = 30 * time.Second
	// absenceTimeout is how long a sidecar may be away before users are told. Replacing one takes less.
	absenceTimeout = 15 * time.Second
	// retryDelay follows a step that has failed.
	retryDelay = 2 * time.Second
	// giveUpAfter is how long programs that have ended wait for a store that is away.
	giveUpAfter = 10 * time.Minute

	// maxSetAside is how many attempts' files are kept set aside. The smallest set gives way.
	maxSetAside = 4
	// storageShare is how much of a pod's storage limit a restore may need before users are warned.
	storageShare = 0.8
)
