package protocol

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
)

// PublishPath is the manager's route for secret:// outputs.
const PublishPath = "/v1/outputs"

// TokenAudience makes the sidecar's token useless to anyone but the manager.
const TokenAudience = "jobwire.io/outputs"

// MaxSecretBytes is the most that the API server lets a Secret hold.
const MaxSecretBytes = 1 << 20

// Publication asks the manager to store files in the Secret that the pod's spec names for a container.
type Publication struct {
	Container string            `json:"container"`
	Files     map[string][]byte `json:"files"`
}

// Receipt answers a Publication.
type Receipt struct {
	// Secret is the version that holds the files.
	Secret string `json:"secret,omitempty"`
	// Digest is the start of its SHA-256, since a name can be deleted and used again.
	Digest string `json:"digest,omitempty"`
}

// The annotations of an output Secret.
const (
	FormatAnnotation  = StatusPrefix + "format"
	VersionAnnotation = StatusPrefix + "version"
	DigestAnnotation  = StatusPrefix + "sha256"
	AuthorAnnotation  = StatusPrefix + "author"
)

// Digest identifies a Secret's content: the SHA-256 of what sha256sum prints for its files, in order.
func Digest(files map[string][]byte) string {
	listing := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		_, _ = fmt.Fprintf(listing, "%x  %s\n", sha256.Sum256(files[name]), name) // a hash never fails
	}
	return hex.EncodeToString(listing.Sum(nil))
}
