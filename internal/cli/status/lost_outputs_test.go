package status

import (
	"fmt"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
)

func TestOutputsAreLostOnceNoPodCanSaveThem(t *testing.T) {
	const (
		unsaved = `status: {phase: Failed, containerStatuses: [` + mainDone + `]}`
		saving  = `metadata: {annotations: {status.@index: "1"}}, status: {containerStatuses: [` + mainDone + `]}`
		exits74 = `status: {phase: Failed, containerStatuses: [{name: main, state: {terminated: {exitCode: 74}}}]}`

		replacement = `metadata: {creationTimestamp: NEW}, `
		optional    = `metadata: {creationTimestamp: NEW, annotations: {status.@signal: '{"group":{"optional":true}}'}}, `
	)
	saved := fmt.Sprintf(`status: {phase: Failed, initContainerStatuses: [{name: %s, state: {terminated: {exitCode: 0, finishedAt: NEW, message: %q}}}]}`,
		protocol.PersistContainer, "jobwire: saved 1 file")
	for name, c := range map[string]struct {
		pods []string
		lost bool
	}{
		"the replacement has found nothing saved": {[]string{unsaved, replacement + exits74}, true},
		"the first pod has gone":                  {[]string{replacement + exits74}, true},
		"a further replacement is starting":       {[]string{replacement + exits74, replacement + `status: {phase: Pending}`}, true},
		"no replacement has ended":                {[]string{unsaved, replacement + `status: {phase: Pending}`}, false},
		"a program of an earlier attempt said 74": {[]string{exits74}, false},
		"another member still saves":              {[]string{unsaved, saving, replacement + exits74}, false},
		"the first pod has saved after all":       {[]string{saved, replacement + exits74}, false},
		"success does not need the member":        {[]string{unsaved, optional + exits74}, false},
	} {
		var pods []*facts.Pod
		for _, state := range c.pods {
			pods = append(pods, wired(t, saves+`, @max-restarts: "0"`, "hostname: j-0", state))
		}
		if got := lostOutputs(pods, now.Add(-time.Minute)); (got != "") != c.lost {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
