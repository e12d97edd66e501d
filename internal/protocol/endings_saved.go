package protocol

import (
	"regexp"
	"strings"

	"jobwire.io/jobwire/internal/location"
)

// SavedPrefix starts the sentence of an ending in which files were saved.
const SavedPrefix = "saved "

// Completed fills in Saved from the sentence, which is all that is left if the kubelet has cut the message short.
// places is by container.
func (e Ending) Completed(places map[string]location.Location) Ending {
	if e.Version != 0 || !e.HasSaved() {
		return e
	}
	e.Saved = map[string]Receipt{}
	for container, place := range places {
		place.Query = ""
		named := regexp.MustCompile(` to ` + regexp.QuoteMeta(place.String()) + `(-v\d+)?([;,]|$)`).FindStringSubmatch(e.Sentence)
		if named != nil && place.Scheme == location.Secret {
			e.Saved[container] = Receipt{Secret: place.Bucket + named[1]}
		} else if named != nil || len(MessagePrefix+e.Sentence) >= MaxMessage {
			e.Saved[container] = Receipt{}
		}
	}
	return e
}

// HasSaved reports whether any outputs were saved.
func (e Ending) HasSaved() bool {
	return len(e.Saved) > 0 || (e.Version == 0 && strings.HasPrefix(e.Sentence, SavedPrefix))
}
