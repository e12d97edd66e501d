// Package protocol is all that the manager, pods and the CLI tell each other. It links no Kubernetes code.
// A running pod keeps its agent through an upgrade, so these formats only ever grow.
package protocol

// Version is that of each format here.
const Version = 1

// Folders that users' programs see.
const (
	HostsDir       = "/etc/jobwire"
	OutputsDir     = "/outputs"
	InputsDir      = "/inputs"
	CheckpointsDir = "/checkpoints"
	ToolsDir       = "/tools"
)

// Folders of the agent's own.
const (
	// ImageAgent and ImageWrapper are the two programs of the agent's image.
	ImageAgent   = "/jobwire-agent"
	ImageWrapper = "/jobwire-wrapper"
	// BinDir holds the copy that runs in users' images. That is the wrapper, or the whole agent where
	// a sidecar needs it. It has one name for both, by which the CLI runs it in any pod.
	BinDir  = "/.jobwire/bin"
	Wrapper = BinDir + "/jobwire-agent"
	// RemoteShell is the name under which the wrapper starts a command in another pod.
	RemoteShell = BinDir + "/jobwire-rsh"
	// LaunchersDir has a folder for each launcher, to put on PATH, with a link of that name to the wrapper.
	LaunchersDir = BinDir + "/launchers"
	// SignalDir is a downward API volume with the files below.
	SignalDir = "/.jobwire/signal"
	// RangesDir is where a pod that writes its own hosts files gets the ConfigMaps.
	RangesDir = "/.jobwire/hosts"
	// ToolDir is where a tool's container puts its copy.
	ToolDir = "/.jobwire/tool"
	// RunDir remembers across a container's restarts that it passed the barrier, and its last attempt.
	RunDir = "/.jobwire/run"
	// EtcHostsFile is the file in RunDir that a container which restarts with others has at EtcHosts.
	EtcHostsFile = "hosts"
	EtcHosts     = "/etc/hosts"
	// FluxConfig and FluxHosts are written by the controller, and FluxCertificate and FluxResources by the wrapper.
	FluxConfig      = HostsDir + "/flux.toml"
	FluxHosts       = HostsDir + "/flux.hostlist"
	FluxCertificate = RunDir + "/flux.cert"
	FluxResources   = RunDir + "/flux.R"
	// ControlSocket is where the coordinator takes requests from "jobwire restart" and "jobwire stacks".
	ControlSocket = RunDir + "/control"
	// SpoolDir is where wrappers leave their output for the sidecar that uploads the record.
	SpoolDir = "/.jobwire/spool"
	// StateDir is shared by the added containers alone.
	StateDir = "/.jobwire/state"
	// SavedDir holds each wired container's /outputs under the container's name.
	SavedDir = "/.jobwire/outputs"
	// ClaimsDir holds each pvc:// claim under its name.
	ClaimsDir = "/.jobwire/claims"
	// ArchivesDir holds each input that is in a Secret, under the input's name.
	ArchivesDir    = "/.jobwire/archives"
	CredentialsDir = "/.jobwire/storage"
	TokenDir       = "/.jobwire/token"
	TokenFile      = "token"
	AttemptsDir    = "/.jobwire/attempts"
	KeyDir         = "/.jobwire/key"
	KeyFile        = "key"
)

// Files in SignalDir. Unlike variables, they appear in a container that started before its pod had a rank.
const (
	SignalFile = "signal"
	JobFile    = "job"
	RoleFile   = "role"
	IndexFile  = "index"
	RankFile   = "rank"
	PodFile    = "pod"
)

// The launchers that read neither variables nor a file at a place that jobwire could know.
const (
	Accelerate = "accelerate"
	DeepSpeed  = "deepspeed"
)

// AccelerateCPUVariable has Accelerate join its peers on CPUs. Without it, each process there trains a copy of its own.
const AccelerateCPUVariable = "ACCELERATE_USE_CPU"

// WrapperLinks are the other names of the Wrapper. The agent's image has them too, for pods that mount it at BinDir.
var WrapperLinks = []string{RemoteShell, LaunchersDir + "/" + Accelerate + "/" + Accelerate, LaunchersDir + "/" + DeepSpeed + "/" + DeepSpeed}

// LaunchPort is where a worker accepts commands from holders of the job's key.
const LaunchPort = 2022

// ReservedPrefix starts the names of jobwire's own files among the user's.
const ReservedPrefix = ".jobwire-"

// ProxyVariables say how to reach the outside. An added container gets the main container's under PodVariablePrefix.
var ProxyVariables = []string{"HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"}

// PodVariablePrefix keeps whatever else comes along through envFrom from having any effect.
const PodVariablePrefix = "JOBWIRE_MAIN_"
