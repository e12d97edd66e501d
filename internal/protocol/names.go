package protocol

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// AddedPrefix starts the name of every container and volume that jobwire adds.
const AddedPrefix = "jobwire-"

// Added containers.
const (
	SetupContainer   = AddedPrefix + "setup"
	BarrierContainer = AddedPrefix + "wait"
	// OwnFetchContainer fetches in the place of SetupContainer, if that must be done as a user whom only the image knows.
	OwnFetchContainer   = AddedPrefix + "fetch"
	FetcherContainer    = AddedPrefix + "inputs"
	CheckpointContainer = AddedPrefix + "checkpoint"
	PersistContainer    = AddedPrefix + "output-persist"
	// RecordContainer also names the reports on the record, whichever sidecar uploads it.
	RecordContainer = AddedPrefix + "record"
	WaiterContainer = AddedPrefix + "output-wait"
	// ToolPrefix is followed by the tool's name.
	ToolPrefix = AddedPrefix + "tool-"
)

// Reporters are the added containers that may send reports.
var Reporters = []string{SetupContainer, BarrierContainer, OwnFetchContainer, FetcherContainer, CheckpointContainer, PersistContainer, RecordContainer}

// IsReserved reports whether a container's name is one that jobwire gives.
func IsReserved(container string) bool {
	return slices.Contains(Reporters, container) || container == WaiterContainer || strings.HasPrefix(container, ToolPrefix)
}

// Added volumes, which AddedPrefix precedes. Those of the second list are followed by a hash: see VolumeFor.
const (
	AttemptsVolume    = "attempts"
	BinVolume         = "bin"
	CheckpointsVolume = "checkpoints"
	ShmVolume         = "shm"
	HostsVolume       = "hosts"
	OwnHostsVolume    = HostsVolume + "-own"
	InputsVolume      = "inputs"
	KeyVolume         = "key"
	RunVolume         = "run"
	SignalVolume      = "signal"
	SpoolVolume       = "spool"
	StateVolume       = "state"
	StorageVolume     = "storage"
	TokenVolume       = "token"

	ClaimVolume   = "claim"
	ConfigVolume  = "config"
	OutputsVolume = "outputs"
	SecretVolume  = "secret"
	ToolVolume    = "tool"
)

// VolumeFor names a volume after something whose own name may be too long, or hold dots.
func VolumeFor(kind, name string) string {
	return fmt.Sprintf("%s-%.5x", kind, sha256.Sum256([]byte(name)))
}

var addedVolume = regexp.MustCompile(fmt.Sprintf(`^%s(%s|%s-[a-z]+|(%s)-[0-9a-f]+)$`, AddedPrefix,
	strings.Join([]string{AttemptsVolume, BinVolume, CheckpointsVolume, ShmVolume, HostsVolume, InputsVolume, KeyVolume, RunVolume, SignalVolume, SpoolVolume, StateVolume, StorageVolume, TokenVolume}, "|"),
	HostsVolume, strings.Join([]string{ClaimVolume, ConfigVolume, OutputsVolume, SecretVolume, ToolVolume}, "|")))

// IsAddedVolume reports whether a volume's name is one that jobwire gives.
func IsAddedVolume(name string) bool { return addedVolume.MatchString(name) }

// StatusPrefix starts the keys under which jobwire keeps its own state.
const StatusPrefix = "status.jobwire.io/"

// State on pods.
const (
	// CanonicalRoleLabel is the role with its default and letter case applied, for selectors.
	CanonicalRoleLabel = StatusPrefix + "role"
	// IndexLabel repeats IndexAnnotation for a Service to select, under jobwire.io/ports-on.
	IndexLabel = StatusPrefix + "index"
	// SettingsAnnotation holds the pod's PodSettings.
	SettingsAnnotation = StatusPrefix + "member"
	// HostnameAnnotation repeats the hostname if jobwire chose it, so that a copy gets its own.
	HostnameAnnotation = StatusPrefix + "hostname"
	IndexAnnotation    = StatusPrefix + "index"
	RankAnnotation     = StatusPrefix + "rank"
	RunAnnotation      = StatusPrefix + "run"
	// SignalAnnotation holds a Signal.
	SignalAnnotation = StatusPrefix + "signal"
	// FilesAnnotation changes to make the kubelet refresh the hosts files now and not in a minute.
	FilesAnnotation = StatusPrefix + "files"
	// AvoidsAnnotation has the nodes that jobwire has kept the pod from, with spaces between them.
	AvoidsAnnotation = StatusPrefix + "avoids"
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
