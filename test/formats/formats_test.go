// Package formats holds the present code against what earlier releases have written. testdata/README.md says what is there.
package formats

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/stacks"
	"jobwire.io/jobwire/internal/record"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/result"
	"jobwire.io/jobwire/test/expect"
)

func fixture(name string) string {
	return strings.TrimSuffix(string(expect.Must(os.ReadFile("testdata/"+name))), "\n")
}

func decoded[T any](text string) (value T) {
	expect.Must(0, json.Unmarshal([]byte(text), &value))
	return value
}

func rewritten[T any](text string) string { return protocol.Encode(decoded[T](text)) }

func rewrittenAttempts(text string) string { return protocol.Encode(protocol.ParseAttempts(text)) }

func rewrittenRoster(text string) string {
	return expect.Must(facts.ParseState(&corev1.ConfigMap{Data: map[string]string{"roster.json": text}})).Data()["roster.json"]
}

// Each fixture has every field set. A field whose tag has changed is not read, and so is missing from what is written.
func expectNoFieldLost(t *testing.T, folder string, rewriters map[string]func(string) string) {
	for name, rewrite := range rewriters {
		t.Run(name, func(t *testing.T) { expect.Equal(t, rewrite(fixture(folder+name)), fixture(folder+name)) })
	}
}

func TestWhat4af02a2StoredIsWrittenAgainByteForByte(t *testing.T) {
	expectNoFieldLost(t, "4af02a2/", map[string]func(string) string{
		"attempts.json":        rewrittenAttempts,
		"result-manifest.json": rewritten[result.Manifest],
		"roster.json":          rewrittenRoster,
		"checkpoint/ns/job/.jobwire-checkpoint/claim.json": rewritten[checkpoint.Claim],
		"checkpoint/ns/job/.jobwire-checkpoint/generations/00000002.json": func(text string) string {
			stored := string(decoded[struct{ Generation json.RawMessage }](text).Generation)
			return strings.Replace(text, stored, rewritten[checkpoint.Generation](stored), 1)
		},
	})
}

// withShapes adds what 80220c9 had learned of a program's saves, which nothing reads any more.
func withShapes(text string) string {
	shapes := decoded[struct{ Shapes json.RawMessage }](text).Shapes
	return strings.Replace(rewritten[checkpoint.Generation](text), `"entries"`, `"shapes":`+string(shapes)+`,"entries"`, 1)
}

func TestWhat80220c9StoredIsWrittenAgainByteForByte(t *testing.T) {
	expectNoFieldLost(t, "80220c9/fields/", map[string]func(string) string{
		"attempts.json":        rewrittenAttempts,
		"claim.json":           rewritten[checkpoint.Claim],
		"generation.json":      withShapes,
		"record-job.json":      rewritten[record.Job],
		"record-member.json":   rewritten[record.Member],
		"result-manifest.json": rewritten[result.Manifest],
		"roster.json":          rewrittenRoster,
		"stacks.json":          rewritten[stacks.Report],
	})
}

// A running pod keeps its agent through an upgrade.
func TestWhatAPodOf80220c9ExchangesWithTheManagerAndTheCLILosesNoField(t *testing.T) {
	expectNoFieldLost(t, "80220c9/fields/", map[string]func(string) string{
		"attempts-report.json": rewritten[protocol.AttemptsReport],
		"claim-question.json":  rewritten[protocol.ClaimQuestion],
		"ending.txt": func(text string) string {
			ending, _ := protocol.ParseEnding(text)
			return ending.Message()
		},
		"pod-settings.json":    func(text string) string { return protocol.Encode(expect.Must(protocol.ParsePodSettings(text))) },
		"publication.json":     rewritten[protocol.Publication],
		"ranges.json":          rewritten[protocol.Ranges],
		"record-answer.json":   rewritten[record.Answer],
		"record-question.json": rewritten[protocol.RecordQuestion],
		"report.json":          rewritten[protocol.Report],
		"rollback-news.json":   rewritten[protocol.RollbackNews],
		"rollback-target.json": rewritten[protocol.RollbackTarget],
		"signal.json":          func(text string) string { return protocol.Encode(protocol.ParseSignal(text)) },
		"task.json":            func(text string) string { return expect.Must(protocol.ParseTask(text)).Arg() },
		"wrapped-command.json": func(text string) string {
			wrapping, command, err := protocol.ParseWrapping(decoded[[]string](text)[2:])
			return protocol.Encode(expect.Must(wrapping, err).Around(command))
		},
	})
}

func TestWordsThatAreStoredKeepTheirSpelling(t *testing.T) {
	words := decoded[struct {
		Causes            []protocol.CauseKind
		Warnings          []protocol.WarningKind
		SecretAnnotations []string
	}](fixture("4af02a2/words.json"))
	expect.Equal(t, words.Causes, []protocol.CauseKind{protocol.Exited, protocol.Died, protocol.Stalled, protocol.Stopped, protocol.Lost, protocol.Joined, protocol.Left})
	expect.Equal(t, words.Warnings, protocol.WarningKinds[:len(words.Warnings)])
	expect.Equal(t, words.SecretAnnotations, []string{protocol.FormatAnnotation, protocol.VersionAnnotation, protocol.DigestAnnotation, protocol.AuthorAnnotation})
}

func TestRangesStandForTheSameFile(t *testing.T) {
	expect.Equal(t, string(decoded[protocol.Ranges](fixture("80220c9/fields/ranges.json")).Text()), "a-0.j\na-1.j\nhead\nb-7.j\n")
}
