// Package job is jobwire's vocabulary: its labels and annotations, the names derived
// from them, and the settings that they parse to.
package job

import (
	"slices"
	"strings"
)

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

// StatusPrefix starts the keys under which jobwire keeps its own state.
const StatusPrefix = "status.jobwire.io/"

// State on pods.
const (
	// CanonicalRoleLabel is the role with its default and letter case settled, for selectors.
	CanonicalRoleLabel = StatusPrefix + "role"
	// MemberAnnotation holds the pod's Member.
	MemberAnnotation = StatusPrefix + "member"
	// HostnameAnnotation repeats the hostname if jobwire chose it, so that a copy gets its own.
	HostnameAnnotation = StatusPrefix + "hostname"
	IndexAnnotation    = StatusPrefix + "index"
	RankAnnotation     = StatusPrefix + "rank"
	// SignalAnnotation holds a protocol.Signal.
	SignalAnnotation = StatusPrefix + "signal"
	// FilesAnnotation changes to make the kubelet refresh the hosts files now and not in a minute.
	FilesAnnotation = StatusPrefix + "files"
	// PassAnnotation shows one webhook that the API server has just called the other. It is never stored.
	PassAnnotation = StatusPrefix + "pass"
)

// ReportAnnotation holds the last protocol.Report of an added container.
func ReportAnnotation(container string) string {
	return StatusPrefix + "report." + strings.TrimPrefix(container, AddedPrefix)
}

// FrameworkRankAnnotation holds a pod's place among the members that name a framework.
func FrameworkRankAnnotation(framework string) string { return RankAnnotation + "." + framework }

// Gate holds a pod until its job is ready for it.
const Gate = Prefix + "hold"

// AddedPrefix starts the name of every container and volume that jobwire adds.
const AddedPrefix = "jobwire-"

// Added containers.
const (
	SetupContainer   = AddedPrefix + "setup"
	BarrierContainer = AddedPrefix + "wait"
	FetcherContainer = AddedPrefix + "inputs"
	PersistContainer = AddedPrefix + "output-persist"
	WaiterContainer  = AddedPrefix + "output-wait"
	// ToolPrefix is followed by the tool's name.
	ToolPrefix = AddedPrefix + "tool-"
)

// Reporters are the added containers that may send reports.
var Reporters = []string{SetupContainer, BarrierContainer, FetcherContainer, PersistContainer}

// IsReserved reports whether a container's name is one that jobwire gives.
func IsReserved(container string) bool {
	return slices.Contains(Reporters, container) || container == WaiterContainer || strings.HasPrefix(container, ToolPrefix)
}

// SharedProfile starts the name of a profile in jobwire's own namespace.
const SharedProfile = "cluster/"
