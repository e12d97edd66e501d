package protocol

import (
	"encoding/json"
	"fmt"
	"time"
)

// PodSettings is what the controller needs of a pod's settings. The webhook stores it on the pod,
// so that later edits of the annotations, and later defaults, do not change a running pod.
type PodSettings struct {
	Version int        `json:"v"`
	Roles   []RoleSize `json:"roles,omitempty"`
	// Open leaves the pod out of the job's NetworkPolicy.
	Open  bool   `json:"open,omitempty"`
	Ports []Port `json:"ports,omitempty"`
	// PortsFrom has the other namespaces that may reach Ports.
	PortsFrom []string `json:"portsFrom,omitempty"`
	// ReadyOnly withholds a member's DNS name until it is Ready.
	ReadyOnly  bool     `json:"readyOnly,omitempty"`
	Wait       *Wait    `json:"wait,omitempty"`
	Until      []string `json:"until,omitempty"`
	Frameworks []string `json:"frameworks,omitempty"`
	Slots      int      `json:"slots,omitempty"`
	// UncountedDevices says that the pod has devices which Slots does not count.
	UncountedDevices bool `json:"uncountedDevices,omitempty"`
	// Saved lists the containers whose outputs are saved, to SavedTo.
	Saved    []string  `json:"saved,omitempty"`
	SavedTo  string    `json:"savedTo,omitempty"`
	Restarts *Restarts `json:"restarts,omitempty"`
	// MoveAfter is zero for a pod that is never moved. The admission policies look for its key.
	MoveAfter int `json:"moveAfter,omitempty"`
	// ReplaceTimeout is how long a later attempt may lack members, or zero for no limit.
	ReplaceTimeout time.Duration `json:"replaceTimeout,omitempty"`
	// Checkpoint is the URL with its placeholders, or with no store the folder. Shared says that the members have one between them.
	Checkpoint string `json:"checkpoint,omitempty"`
	Shared     bool   `json:"shared,omitempty"`
	// Unshared says that each then has a disk of its own, although the user has not chosen that.
	Unshared bool `json:"unshared,omitempty"`
	// Record is the URL, with its placeholders.
	Record string `json:"record,omitempty"`
	// Scope is set if the user has chosen one, and Membership if that is "group".
	Scope      string     `json:"scope,omitempty"`
	Membership Membership `json:"membership,omitzero"`
	// PortsOnLeader has the Service of Ports select the role's first member alone.
	PortsOnLeader bool `json:"portsOnLeader,omitempty"`
	// OwnHosts says that the pod writes its own hosts files, and so can take them as ranges.
	OwnHosts bool `json:"ownHosts,omitempty"`
	// Reports says that an added container calls the manager, and needs its CA.
	Reports bool `json:"reports,omitempty"`
}

// Writes reports whether the pod saves anything, and so needs a Writer.
func (s *PodSettings) Writes() bool { return len(s.Saved) > 0 || s.Checkpoint != "" || s.Record != "" }

// Membership is a pod's place under an owner of several workloads.
type Membership struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Replica is set if the owner holds several jobs. Revision changes when it makes all of a job's pods anew.
	Replica  string `json:"replica,omitempty"`
	Revision string `json:"revision,omitempty"`
	// Part is the owner's name for the pod's template. Size is the whole job's, if that may differ from what the owner says now.
	Part string `json:"part"`
	Size int    `json:"size,omitempty"`
}

// RoleSize is one entry of jobwire.io/roles. A Size of zero means the workload's.
type RoleSize struct {
	Name string `json:"name"`
	Size int    `json:"size,omitempty"`
}

// Port is one entry of jobwire.io/ports.
type Port struct {
	Name   string `json:"name"`
	Number int32  `json:"number"`
}

// Wait is a barrier.
type Wait struct {
	// Ready is the role whose pods must be Ready. If it is empty, every member must resolve.
	Ready   string        `json:"ready,omitempty"`
	Timeout time.Duration `json:"timeout"`
	// In is the container that waits.
	In string `json:"in"`
	// Group says that the pod waits only for the members that it restarts together with.
	Group bool `json:"group,omitempty"`
	// InImage says that it runs in the main container's image and after no long work, so peers can wait for it to start.
	InImage bool `json:"inImage,omitempty"`
}

func (w *Wait) String() string {
	if w.Ready == "" {
		return "peers"
	}
	return "ready:" + w.Ready
}

// ParsePodSettings reads the value of SettingsAnnotation.
func ParsePodSettings(text string) (*PodSettings, error) {
	var m PodSettings
	if err := json.Unmarshal([]byte(text), &m); err != nil {
		return nil, fmt.Errorf("reading %s: %w", SettingsAnnotation, err)
	}
	if m.Version != Version {
		return nil, fmt.Errorf("%s has format %d and this release reads %d", SettingsAnnotation, m.Version, Version)
	}
	return &m, nil
}
