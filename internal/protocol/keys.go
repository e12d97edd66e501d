package protocol

import "strings"

// StatusPrefix starts the keys under which jobwire keeps its own state.
const StatusPrefix = "status.jobwire.io/"

// State on pods.
const (
	// CanonicalRoleLabel is the role with its default and letter case settled, for selectors.
	CanonicalRoleLabel = StatusPrefix + "role"
	// SettingsAnnotation holds the pod's PodSettings.
	SettingsAnnotation = StatusPrefix + "member"
	// HostnameAnnotation repeats the hostname if jobwire chose it, so that a copy gets its own.
	HostnameAnnotation = StatusPrefix + "hostname"
	IndexAnnotation    = StatusPrefix + "index"
	RankAnnotation     = StatusPrefix + "rank"
	// SignalAnnotation holds a Signal.
	SignalAnnotation = StatusPrefix + "signal"
	// FilesAnnotation changes to make the kubelet refresh the hosts files now and not in a minute.
	FilesAnnotation = StatusPrefix + "files"
	// PassAnnotation shows one webhook that the API server has just called the other. It is never stored.
	PassAnnotation = StatusPrefix + "pass"
)

// ReportAnnotation holds the last Report of an added container.
func ReportAnnotation(container string) string {
	return StatusPrefix + "report." + strings.TrimPrefix(container, AddedPrefix)
}

// FrameworkRankAnnotation holds a pod's place among the members that name a framework.
func FrameworkRankAnnotation(framework string) string { return RankAnnotation + "." + framework }

// Gate holds a pod until its job is ready for it.
const Gate = "jobwire.io/hold"
