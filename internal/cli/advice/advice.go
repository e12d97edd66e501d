// Package advice puts what jobwire advises in terms of the flags of "jobwire run".
package advice

import (
	"regexp"
	"slices"
	"strings"

	"jobwire.io/jobwire/internal/job"
)

// FlagFor has the flag of "jobwire run" for each setting that jobwire's advice names. Any other annotation is set with -a.
var FlagFor = map[string]string{
	"terminationGracePeriodSeconds":  "--grace",
	"priorityClassName":              "--priority-class",
	"ephemeral-storage":              "--disk",
	"memory limit":                   "--memory",
	"requests or constraints":        "--gpus, --cpu, --memory, --node-selector or --toleration",
	job.Prefix + "checkpoint":        "--store",
	job.Prefix + "record":            "--store",
	job.Prefix + "output":            "--store",
	job.Prefix + "storage-secret":    "--storage-secret",
	job.Prefix + "checkpoint-volume": "--checkpoint-volume",
	job.Prefix + "checkpoint-dir":    "--checkpoint-dir",
	job.Prefix + "size":              "--spares",
	job.Prefix + "profile":           "--profile",
}

var setting = regexp.MustCompile(`jobwire\.io/[a-z][a-z-]*[a-z]|terminationGracePeriodSeconds|priorityClassName|ephemeral-storage|memory limit|requests or constraints`)

// WithFlags ends a text with the flags of "jobwire run" for the settings that it names.
func WithFlags(text string) string {
	var flags []string
	for _, name := range setting.FindAllString(text, -1) {
		flag := FlagFor[name]
		if flag == "" && slices.Contains(job.Annotations(), name) {
			flag = "-a " + strings.TrimPrefix(name, job.Prefix) + "=…"
		}
		if flag != "" && !slices.Contains(flags, flag) {
			flags = append(flags, flag)
		}
	}
	if len(flags) == 0 {
		return text
	}
	return text + " (with jobwire run: " + strings.Join(flags, "; ") + ")"
}
