package cli

import (
	"go/scanner"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"jobwire.io/jobwire/internal/cli/advice"
	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/test/expect"
)

// advisers are the packages whose words status, history and run pass on.
var advisers = []string{
	"cli/run*.go", "cli/cancel.go", "cli/folder/*.go", "cli/status/*.go", "record/history/*.go", "protocol/*.go", "plan/*/*.go",
	"agent/checkpoint/*/*.go", "agent/supervisor/*.go", "agent/tasks/*.go",
}

// following has, for each setting that they name, the flags that follow the advice, and what the Job then has.
var following = map[string][2]string{
	"terminationGracePeriodSeconds": {"--grace=2m", "terminationGracePeriodSeconds: 120"},
	"priorityClassName":             {"--priority-class=high", "priorityClassName: high"},
	"ephemeral-storage":             {"--disk=100Gi", "ephemeral-storage: 100Gi"},
	"memory limit":                  {"--memory=64Gi", "limits:\n            memory: 64Gi"},
	"requests or constraints":       {"--gpus=1 --cpu=2 --memory=16Gi --node-selector=pool=a --toleration=gpu", "pool: a"},
	"jobwire.io/checkpoint":         {"--store=s3://b", "jobwire.io/checkpoint: s3://b/"},
	"jobwire.io/record":             {"--store=s3://b", "jobwire.io/record: s3://b/"},
	"jobwire.io/output":             {"--store=s3://b", "jobwire.io/output: s3://b/"},
	"jobwire.io/storage-secret":     {"--storage-secret=s", "jobwire.io/storage-secret: s"},
	"jobwire.io/checkpoint-volume":  {"--checkpoint-volume=pvc://c", "jobwire.io/checkpoint-volume: pvc://c/"},
	"jobwire.io/checkpoint-restore": {"-a checkpoint-restore=own", "checkpoint-restore: own"},
	"jobwire.io/checkpoint-ignore":  {"-a checkpoint-ignore=data/", "checkpoint-ignore: data/"},
	"jobwire.io/checkpoint-from":    {"-a checkpoint-from=s3://b/c", "checkpoint-from: s3://b/c"},
	"jobwire.io/agent-resources":    {"--cpu=1 -a agent-resources=memory=1Gi", "agent-resources: memory=1Gi"},
	"jobwire.io/stall-timeout":      {"-a stall-timeout=5m", "stall-timeout: 5m"},
	"jobwire.io/replace-timeout":    {"-a replace-timeout=1h", "replace-timeout: 1h"},
	"jobwire.io/size":               {"--spares=1 --checkpoint-volume=pvc://c", `size: "1"`},
	"jobwire.io/move-after":         {"-a move-after=2", `move-after: "2"`},
	"jobwire.io/max-restarts":       {"-a max-restarts=9", `max-restarts: "9"`},
	"jobwire.io/output-when":        {"-a output-when=always", "output-when: always"},
	"jobwire.io/pre":                {"-a pre=./clean --setup=make", "./clean"},
	"jobwire.io/roles":              {"-a roles=worker", "roles: worker"},
	"jobwire.io/inputs":             {"-a inputs=data=s3://d", "data=s3://d"},
	"jobwire.io/wait":               {"-a wait=peers", "wait: peers"},
	"jobwire.io/framework":          {"-a framework=jax", "framework: jax"},
	"jobwire.io/checkpoint-when":    {"-a checkpoint-when=marker:DONE", "checkpoint-when: marker:DONE"},
	"jobwire.io/publish-not-ready":  {"-a publish-not-ready=true", `publish-not-ready: "true"`},
	"jobwire.io/profile":            {"--profile=p", "profile: p"},
}

// texts returns the string literals of some files.
func texts(patterns []string) (all []string) {
	for _, pattern := range patterns {
		for _, file := range expect.Must(filepath.Glob("../" + pattern)) {
			source := expect.Must(os.ReadFile(file))
			var tokens scanner.Scanner
			tokens.Init(token.NewFileSet().AddFile(file, -1, len(source)), source, nil, 0)
			for _, kind, text := tokens.Scan(); kind != token.EOF && !strings.HasSuffix(file, "_test.go"); _, kind, text = tokens.Scan() {
				if kind == token.STRING && strings.Contains(text, " ") {
					all = append(all, text)
				}
			}
		}
	}
	return all
}

func TestEachSettingThatIsAdvisedCanBeMadeWithFlags(t *testing.T) {
	annotation := regexp.MustCompile(`jobwire\.io/[a-z][a-z-]*[a-z]`)
	for _, text := range texts(advisers) {
		for _, name := range annotation.FindAllString(text, -1) {
			if _, isFollowed := following[name]; !isFollowed && slices.Contains(job.Annotations(), name) {
				t.Errorf("no flags follow the advice %s", text)
			}
		}
	}
	for setting, c := range following {
		for _, flag := range regexp.MustCompile(`--[a-z-]+|-a [a-z-]+=`).FindAllString(advice.WithFlags(setting), -1) {
			if !strings.Contains(c[0], flag) {
				t.Errorf("for %s, users are told of %s", setting, flag)
			}
		}
		got := expect.Must(dryRunIn(t, nil, strings.Fields("--image=a --store=s3://other "+c[0]+" x")...))
		if !strings.Contains(got.objects, c[1]) || advice.WithFlags(setting) == setting || strings.Contains(got.said, "Warning") {
			t.Errorf("%s: %s\n%s%s", setting, advice.WithFlags(setting), got.said, got.objects)
		}
	}
}

func TestEachFlagThatRunAdvisesExists(t *testing.T) {
	root := New("jobwire")
	for _, text := range texts([]string{"cli/run*.go", "cli/submit/*.go", "cli/folder/folder.go", "cli/advice/*.go"}) {
		for _, flag := range regexp.MustCompile(`[ "(]--([a-z][a-z-]+)`).FindAllStringSubmatch(text, -1) {
			if !slices.ContainsFunc(root.Commands(), func(cmd *cobra.Command) bool { return cmd.Flags().Lookup(flag[1]) != nil }) {
				t.Errorf("no flag %s, for %s", flag[1], text)
			}
		}
	}
}
