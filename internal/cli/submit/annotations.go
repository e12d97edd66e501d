package submit

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

// annotations lets the user's own replace the usual ones. A blank value removes one, and further inputs come beside the folder.
func (r Request) annotations() (map[string]string, error) {
	all := map[string]string{}
	for key, value := range r.usualAnnotations() {
		all[job.Prefix+key] = value
	}
	given, err := pairs("-a", r.Annotations)
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if strings.Contains(key, "/") {
			all[key] = given[key]
		} else {
			all[job.Prefix+key] = given[key]
		}
	}
	const inputs, pre = job.Prefix + "inputs", job.Prefix + "pre"
	all[inputs] = strings.TrimSpace(fmt.Sprintf("%s=%s#unpack&workdir\n%s", codeInput, r.Code, all[inputs]))
	if r.Setup != "" {
		all[pre] = strings.TrimSpace(setupCommand(r.Setup) + " " + all[pre])
	}
	all[job.OriginAnnotation] = protocol.Encode(r.Origin)
	maps.DeleteFunc(all, func(key, value string) bool { return value == "" && strings.HasPrefix(key, job.Prefix) })
	return all, err
}

func (r Request) usualAnnotations() map[string]string {
	// With nothing to resume from, a program that fails would only fail again.
	usual := map[string]string{
		"max-restarts": "0", "framework": r.Framework, "storage-secret": r.StorageSecret, "profile": strings.Join(r.Profiles, ","),
		"checkpoint-dir": r.CheckpointDir, "checkpoint-volume": r.CheckpointVolume, "size": r.size(),
	}
	// Each run begins afresh.
	ofRun := "{namespace}/{job}/{run}"
	if r.Trials > 0 {
		ofRun += "/{rank}"
	}
	if r.Store != nil {
		maps.Copy(usual, r.Store.annotations(ofRun))
		usual["checkpoint-from"] = r.ResumeFrom
	}
	claim, _, noClaim := location.ParseKept(r.CheckpointVolume)
	if noClaim == nil && !strings.Contains(claim.Path, "{") {
		claim.Path = path.Join(claim.Path, ofRun)
		usual["checkpoint-volume"] = claim.String()
	}
	if r.Store != nil || noClaim == nil {
		usual["max-restarts"] = "3"
		usual["fail-fast"] = "true"
	}
	if r.CheckpointDir != "" && !path.IsAbs(r.CheckpointDir) {
		usual["checkpoint-dir"] = path.Join(Workdir, r.CheckpointDir)
	}
	// A container's usual 64 MiB are too little for NCCL, and for a DataLoader.
	if r.GPUs > 0 {
		usual["shm"] = "8Gi"
	}
	return usual
}

// setupCommand returns the start of a jobwire.io/pre that runs a script until it has succeeded once, and then whatever words follow.
func setupCommand(script string) string {
	const once = `if [ ! -e "$0" ]; then sh -ec "$1" || exit; : >"$0"; fi; shift; exec "$@"`
	// The kubelet would take $(NAME) for a variable of the pod's.
	script = regexp.MustCompile(`\$\((\w+)\)`).ReplaceAllString(script, "$$($1 )")
	return shellquote.Join("sh", "-c", once, path.Join(protocol.InputsDir, protocol.ReservedPrefix+"set-up"), script)
}
