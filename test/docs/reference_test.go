package docs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/cli/render"
	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/framework"
	"jobwire.io/jobwire/internal/manager/metrics"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/kube"
)

// documented returns what a pattern finds in the tables of one section of the reference.
func documented(t *testing.T, section, pattern string) []string {
	t.Helper()
	text := found(`(?s)\n## `+section+`\n(.*?)\n## `, read(t, "../../docs/reference.md"))[0]
	return found(pattern, strings.Join(found(`(?m)^(\|.*)$`, text), "\n"))
}

// rowNames returns those in the first column.
func rowNames(t *testing.T, section string) []string {
	t.Helper()
	return found("`([^`]+)`", strings.Join(documented(t, section, `(?m)^\|([^|]*)`), ""))
}

// inSource returns what a pattern finds in the program's own files below a folder.
func inSource(t *testing.T, folder, pattern string) (matches []string) {
	t.Helper()
	expect.Error(t, filepath.WalkDir("../../"+folder, func(name string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") {
			matches = append(matches, found(pattern, read(t, name))...)
		}
		return err
	}), "")
	return matches
}

func expectSame(t *testing.T, documented, code []string) {
	t.Helper()
	expect.Equal(t, slices.Compact(slices.Sorted(slices.Values(documented))), slices.Compact(slices.Sorted(slices.Values(code))))
}

func TestTheReferenceHasExactlyTheLabelsAndAnnotations(t *testing.T) {
	expectSame(t, rowNames(t, "Labels"), []string{job.NameLabel, job.RoleLabel, job.IDLabel})
	expectSame(t, rowNames(t, "Annotations"), job.Annotations())
}

func TestTheReferenceHasExactlyTheVariables(t *testing.T) {
	names := inSource(t, "internal/agent", `"(JOBWIRE_[A-Z_]*[A-Z])[="]`)
	names = append(names, inSource(t, "internal/protocol", `"(JOBWIRE_[A-Z_]*[A-Z])"`)...)
	for _, name := range framework.Names() {
		var manifest string
		role := cmp.Or(map[string]string{"ray": "head", "dask": "scheduler"}[name], "worker")
		for _, slots := range []string{"1", "2"} {
			j := kube.Script("auto", "true", "role="+role, "framework="+name, "slots="+slots).IndexedJob("j"+slots, 1)
			j.APIVersion, j.Kind = "batch/v1", "Job"
			manifest += "---\n" + protocol.Encode(j) + "\n"
		}
		result := expect.Must(render.Render(render.Input{Paths: []string{"-"}, Stdin: strings.NewReader(manifest), Namespace: "default"}))
		var own []string
		for _, w := range result.Workloads {
			for _, variable := range w.Pod.Spec.Containers[0].Env {
				own = append(own, variable.Name)
			}
		}
		for _, object := range result.Objects {
			if configMap, ok := object.(*corev1.ConfigMap); ok && strings.Contains(configMap.Name, "-env") {
				own = slices.AppendSeq(own, maps.Keys(configMap.Data))
			}
		}
		for _, variable := range own {
			names = append(names, regexp.MustCompile("^(JOBWIRE|VC)_"+strings.ToUpper(role)+"_").ReplaceAllString(variable, "${1}_<ROLE>_"))
		}
	}
	expectSame(t, documented(t, "Variables", "`([A-Z][A-Z][\\w<>]+)`"), names)
}

func TestTheReferenceHasExactlyTheEvents(t *testing.T) {
	expectSame(t, rowNames(t, "Events"), slices.Concat(
		inSource(t, "internal", `\s(?:Reason|WarningKind) += "(\w+)"`), inSource(t, "internal", `\.Eventf?\([^"\n]*EventType\w+, "(\w+)"`)))
}

func TestTheReferenceHasExactlyTheExitCodes(t *testing.T) {
	expectSame(t, rowNames(t, "Exit codes"), slices.Concat(inSource(t, "internal/protocol", `Exit\w+ += (\d+)`), inSource(t, "internal/agent", `Exit\w+ += (\d+)`)))
}

// names is a registry that notes the names of metrics, even of those that have no value yet.
type names struct {
	prometheus.Registerer
	all []string
}

func (n *names) MustRegister(collectors ...prometheus.Collector) {
	descriptions := make(chan *prometheus.Desc, len(collectors))
	for _, c := range collectors {
		c.Describe(descriptions)
		n.all = append(n.all, found(`fqName: "(\w+)"`, (<-descriptions).String())...)
	}
}

func TestTheReferenceAndTheDashboardHaveExactlyTheMetrics(t *testing.T) {
	code := &names{}
	metrics.New(code, time.Now)
	expectSame(t, rowNames(t, "Metrics"), code.all)

	const metric = `\b(jobwire_\w+?)(?:_bucket)?\b`
	chart := string(expect.Must(exec.Command("../cluster/tool", "run", "helm", "template", "../../config/chart", "--kube-version=1.34.0",
		"--set=metrics.dashboard=true,metrics.alerts=true", "--show-only=templates/monitoring.yaml").Output()))
	documents := strings.Split(chart, "\n---\n")
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	expect.Error(t, json.Unmarshal([]byte(expect.YAML[corev1.ConfigMap](documents[slices.IndexFunc(documents, func(d string) bool { return strings.Contains(d, "grafana_dashboard") })]).Data["jobwire.json"]), &dashboard), "")
	expectSame(t, found(metric, fmt.Sprint(dashboard)), code.all)
	expectSame(t, found(metric, chart), code.all)
}
