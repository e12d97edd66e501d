package protocol

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/protocol/stacks"
)

const stacksPrefix = "stacks-"

// StacksKey is the key of a stalled attempt's stacks, in the ConfigMap that holds the Attempts. Keys sort as their attempts do.
func StacksKey(attempt int) string { return fmt.Sprintf("%s%010d.json", stacksPrefix, attempt) }

// StoredStacks has the JSON of stalled attempts' stacks, by StacksKey.
type StoredStacks map[string]string

// StacksIn picks them out of that ConfigMap's data.
func StacksIn(data map[string]string) StoredStacks {
	stored := StoredStacks{}
	for key, text := range data {
		if strings.HasPrefix(key, stacksPrefix) {
			stored[key] = text
		}
	}
	return stored
}

// Add stores reports. The oldest make room, so that MaxHistory are kept.
func (s StoredStacks) Add(reports []*stacks.Report) {
	for _, report := range reports {
		s[StacksKey(report.Attempt)] = Encode(report)
	}
	keys := slices.Sorted(maps.Keys(s))
	for _, key := range keys[:max(len(keys)-MaxHistory, 0)] {
		delete(s, key)
	}
}

// Data returns the content of the ConfigMap that holds the attempts and their stacks.
func (a Attempts) Data(stored StoredStacks) map[string]string {
	data := map[string]string{AttemptsKey: Encode(a)}
	maps.Copy(data, stored)
	return data
}
