package checkpoint

// Evidence is how the end of a generation's last save was known.
type Evidence string

// The kinds of evidence, which docs/checkpoints.md explains.
const (
	ByMarker  Evidence = "marker"
	ByFormat  Evidence = "format"
	BySuccess Evidence = "success"
	ByQuiet   Evidence = "quiet"
	ByCycle   Evidence = "cycle"
	BySIGTERM Evidence = "sigterm"
	// LogsAlone is for a generation that has only streams.
	LogsAlone Evidence = "logs"
	// ByCrash is none: the files are as a crash would have left them.
	ByCrash Evidence = "crash"
	// Unverified is for files that a restore has set aside.
	Unverified Evidence = "unverified"
)

// Kind sums the evidence up for people. It is empty if none was recorded.
func (e Evidence) Kind() string {
	switch e {
	case ByMarker, ByFormat, BySuccess:
		return "proven"
	case ByQuiet, ByCycle, BySIGTERM, LogsAlone:
		return "at rest"
	case ByCrash:
		return "as after a crash"
	}
	return ""
}
