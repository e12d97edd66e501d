// Package job is jobwire's vocabulary: its labels and annotations, the names derived
// from them, and the settings that they parse to.
package job

// Prefix starts every key that users write.
const Prefix = "jobwire.io/"

// Labels.
const (
	NameLabel    = Prefix + "job"
	RoleLabel    = Prefix + "role"
	IDLabel      = Prefix + "id"
	ProfileLabel = Prefix + "profile"
	// OutputLabel is on every version of a secret:// output.
	OutputLabel = Prefix + "output"
	// ManagedByLabel, with the value Manager, marks the objects that jobwire created.
	ManagedByLabel = "app.kubernetes.io/managed-by"
	Manager        = "jobwire"
)

// OriginAnnotation has a protocol.Origin.
const OriginAnnotation = Prefix + "origin"

// SharedProfile starts the name of a profile in jobwire's own namespace.
const SharedProfile = "cluster/"

// MaxMembers is the most that an Indexed Job runs at once.
const MaxMembers = 100_000

// MaxListed keeps a list of members within one ConfigMap. Beyond it they must be indexed, so that ranges can stand for them.
const MaxListed = 20_000
