// Package formats holds the present code against what earlier releases have written.
package formats

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/agent/restart"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/restartmsg"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/result"
	"jobwire.io/jobwire/test/expect"
)

func fixture(name string) string {
	return strings.TrimSuffix(string(expect.Must(os.ReadFile("../../internal/protocol/testdata/4af02a2/"+name))), "\n")
}

func decoded[T any](text string) (value T) {
	expect.Must(0, json.Unmarshal([]byte(text), &value))
	return value
}

func rewritten[T any](text string) string { return protocol.Encode(decoded[T](text)) }

// Each fixture has every field set. A field whose tag has changed is not read, and so is missing from what is written.
func TestWhatRelease4af02a2WroteIsWrittenAgainByteForByte(t *testing.T) {
	for name, rewrite := range map[string]func(string) string{
		"attempts-report.json": rewritten[protocol.AttemptsReport],
		"attempts.json":        func(text string) string { return protocol.Encode(protocol.ParseAttempts(text)) },
		"ending.txt": func(text string) string {
			ending, _ := protocol.ParseEnding(text)
			return ending.Message()
		},
		"pod-settings.json":    func(text string) string { return protocol.Encode(expect.Must(protocol.ParsePodSettings(text))) },
		"port2023-order.json":  rewritten[restartmsg.Order],
		"port2023-status.json": rewritten[restartmsg.Status],
		"publication.json":     rewritten[protocol.Publication],
		"ranges.json":          rewritten[protocol.Ranges],
		"report.json":          rewritten[protocol.Report],
		"result-manifest.json": rewritten[result.Manifest],
		"roster.json": func(text string) string {
			return expect.Must(facts.ParseState(&corev1.ConfigMap{Data: map[string]string{"roster.json": text}})).Data()["roster.json"]
		},
		"signal.json":         func(text string) string { return protocol.Encode(protocol.ParseSignal(text)) },
		"socket-notice.json":  rewritten[protocol.Notice],
		"socket-program.json": rewritten[protocol.Program],
		"task.json":           func(text string) string { return expect.Must(protocol.ParseTask(text)).Arg() },
		"wrapped-command.json": func(text string) string {
			wrapping, command, err := protocol.ParseWrapping(decoded[[]string](text)[2:])
			return protocol.Encode(expect.Must(wrapping, err).Around(command))
		},
		"wrapper-memory.json":                              rewritten[restart.Memory],
		"checkpoint/ns/job/.jobwire-checkpoint/claim.json": rewritten[checkpoint.Claim],
		"checkpoint/ns/job/.jobwire-checkpoint/generations/00000002.json": func(text string) string {
			stored := string(decoded[struct{ Generation json.RawMessage }](text).Generation)
			return strings.Replace(text, stored, rewritten[checkpoint.Generation](stored), 1)
		},
	} {
		t.Run(name, func(t *testing.T) { expect.Equal(t, rewrite(fixture(name)), fixture(name)) })
	}
}

func TestThePhasesOfPort2023KeepTheirNumbers(t *testing.T) {
	var phases []restartmsg.Phase
	for line := range strings.Lines(fixture("port2023-phases.json")) {
		phases = append(phases, decoded[restartmsg.Status](line).Phase)
	}
	expect.Equal(t, phases, []restartmsg.Phase{restartmsg.Idle, restartmsg.Running, restartmsg.Up, restartmsg.Done, restartmsg.Stopping})
}

// These have other names in Go than on the wire, and the same types as their neighbours.
func TestTheClocksOfPort2023KeepTheirMeanings(t *testing.T) {
	status, order := decoded[restartmsg.Status](fixture("port2023-status.json")), decoded[restartmsg.Order](fixture("port2023-order.json"))
	expect.Equal(t, []time.Duration{status.Clock, status.Ack, order.Clock, order.Ack}, []time.Duration{54, 55, 6, 7})
}

func TestWordsThatTravelKeepTheirSpelling(t *testing.T) {
	var words struct {
		Causes                   []protocol.CauseKind
		ProgramStates            []protocol.ProgramState
		Warnings                 []protocol.WarningKind
		Tasks, SecretAnnotations []string
	}
	expect.Error(t, json.Unmarshal([]byte(fixture("words.json")), &words), "")
	expect.Equal(t, words.Causes, []protocol.CauseKind{protocol.Exited, protocol.Died, protocol.Stalled, protocol.Stopped, protocol.Lost, protocol.Joined, protocol.Left})
	expect.Equal(t, words.ProgramStates, []protocol.ProgramState{
		protocol.ProgramWaiting, protocol.ProgramRunning, protocol.ProgramStopping, protocol.ProgramSucceeded, protocol.ProgramQuit, protocol.ProgramFailed,
	})
	expect.Equal(t, words.Warnings, protocol.WarningKinds[:len(words.Warnings)])
	expect.Equal(t, words.Tasks, []string{protocol.Prepare, protocol.Copy, protocol.Refresh, protocol.Ready, protocol.Persist, protocol.Keep, protocol.Await, protocol.Run})
	expect.Equal(t, words.SecretAnnotations, []string{protocol.FormatAnnotation, protocol.VersionAnnotation, protocol.DigestAnnotation, protocol.AuthorAnnotation})
}

func TestRangesStandForTheSameFile(t *testing.T) {
	expect.Equal(t, string(decoded[protocol.Ranges](fixture("ranges.json")).Text()), "a-0.j\na-1.j\nhead\nb-7.j\n")
}
