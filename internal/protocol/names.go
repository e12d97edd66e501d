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

// Added volumes, which AddedPrefix precedes. Those of the second list are followed by a hash: see VolumeFor.
const (
	BinVolume, HostsVolume, InputsVolume, KeyVolume, RunVolume = "bin", "hosts", "inputs", "key", "run"
	SignalVolume, StateVolume, StorageVolume, TokenVolume      = "signal", "state", "storage", "token"

	ClaimVolume, ConfigVolume, OutputsVolume, SecretVolume, ToolVolume = "claim", "config", "outputs", "secret", "tool"
)

// VolumeFor names a volume after something whose own name may be too long, or hold dots.
func VolumeFor(kind, name string) string {
	return fmt.Sprintf("%s-%.5x", kind, sha256.Sum256([]byte(name)))
}

var addedVolume = regexp.MustCompile(fmt.Sprintf(`^%s(%s|%s-[a-z]+|(%s)-[0-9a-f]+)$`, AddedPrefix,
	strings.Join([]string{BinVolume, HostsVolume, InputsVolume, KeyVolume, RunVolume, SignalVolume, StateVolume, StorageVolume, TokenVolume}, "|"),
	HostsVolume, strings.Join([]string{ClaimVolume, ConfigVolume, OutputsVolume, SecretVolume, ToolVolume}, "|")))

// IsAddedVolume reports whether a volume's name is one that jobwire gives.
func IsAddedVolume(name string) bool { return addedVolume.MatchString(name) }
