package wire

// ExitNotStarted (EX_TEMPFAIL) is the exit code of a barrier that gave up.
const ExitNotStarted = 75

// ExitNotSaved (EX_IOERR) is the exit code of a pod whose outputs or inputs could not be moved.
const ExitNotSaved = 74

// MessagePrefix starts every termination message that the agent writes.
const MessagePrefix = "jobwire: "

// MaxMessage is how much of such a message an Event can repeat.
const MaxMessage = 1000

// SavedPrefix follows MessagePrefix if files were saved.
const SavedPrefix = "saved "
