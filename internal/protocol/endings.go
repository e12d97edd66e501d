package protocol

import (
	"encoding/json"
	"strings"
)

// ExitNotStarted (EX_TEMPFAIL) is the exit code of a barrier that gave up.
const ExitNotStarted = 75

// ExitNotSaved (EX_IOERR) is the exit code of a pod whose outputs or inputs could not be moved.
const ExitNotSaved = 74

// ExitInterrupted is what a shell reports for SIGTERM.
const ExitInterrupted = 143

// These are a shell's codes for a command that does not start.
const (
	ExitCannotRun = 126
	ExitNotFound  = 127
)

// MessagePrefix starts every termination message that the agent writes.
const MessagePrefix = "jobwire: "

// MaxMessage is how much of a sentence an Event can repeat.
const MaxMessage = 1000

// Ending is how the agent ended a container. It travels as the container's termination message.
type Ending struct {
	// Sentence is for people, and the rest for programs.
	Sentence string `json:"-"`
	Version  int    `json:"v"`
	// Saved is by container, and has those whose outputs are in their place. For a Secret, it has the receipt.
	Saved    map[string]Receipt `json:"saved,omitempty"`
	Warnings []Warning          `json:"warnings,omitempty"`
	// Checkpoint is later than the sidecar's last report.
	Checkpoint *CheckpointReport `json:"checkpoint,omitempty"`
	// PassedOn says that the exit code is that of a container of the user's, and that the agent itself did not fail.
	PassedOn bool `json:"passedOn,omitempty"`
}

// separator stands between the sentence and the JSON.
const separator = ";\n"

// Message returns the termination message: the sentence, and a line of JSON if there is more to say.
func (e Ending) Message() string {
	message := MessagePrefix + Shorten(e.Sentence, MaxMessage)
	if len(e.Saved)+len(e.Warnings) == 0 && !e.PassedOn && e.Checkpoint == nil {
		return message
	}
	e.Version = Version
	return message + separator + Encode(e)
}

// ParseEnding reads a termination message, and reports whether the agent wrote it.
func ParseEnding(message string) (e Ending, ours bool) {
	message, ours = strings.CutPrefix(message, MessagePrefix)
	sentence, data, _ := strings.Cut(message, separator)
	if json.Unmarshal([]byte(data), &e) != nil {
		e = Ending{}
	}
	e.Sentence = sentence
	return e, ours
}

// Shorten cuts a text to a number of bytes, and leaves it valid UTF-8.
func Shorten(text string, bytes int) string {
	return strings.ToValidUTF8(text[:min(len(text), bytes)], "")
}
