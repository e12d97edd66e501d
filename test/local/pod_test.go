//go:build local

// Package local runs the real wrapper and sidecar of one pod as plain processes, on machines that have no cluster.
// "make bin/local" builds them, and this test, to have their folders below one of its own.
package local

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job/framework"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/protocol/stacks"
	"jobwire.io/jobwire/mutate"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/kube"
)

const patience = 90 * time.Second

// pod stands in for the kubelet and the manager of a job of one pod.
type pod struct {
	*testing.T
	spec corev1.PodSpec

	mutex    sync.Mutex
	attempts protocol.Attempts
	log      bytes.Buffer
}

func built(program string) string {
	return filepath.Join(filepath.Dir(expect.Must(os.Executable())), program)
}

// newPod has the webhook's code wire a template, and gives the pod its rank.
func newPod(t *testing.T, template kube.Template) *pod {
	root := filepath.Dir(protocol.CheckpointsDir)
	if root == "/" {
		t.Fatal("build this test with: make bin/local")
	}
	expect.Error(t, os.RemoveAll(root), "")
	t.Cleanup(func() { expect.Error(t, os.RemoveAll(root), "") })

	p := &pod{T: t, attempts: protocol.Attempts{AttemptsReport: protocol.AttemptsReport{Epoch: "first"}}}
	manager := httptest.NewTLSServer(http.HandlerFunc(p.serve))
	t.Cleanup(manager.Close)
	wired := kube.PodOf(template.IndexedJob("train", 1), 0)
	wired.Namespace = "default"
	expect.Must(mutate.Pod(wired, mutate.Options{ManagerService: manager.Listener.Addr().String()}, mutate.Namespace{}))
	p.spec = wired.Spec

	now := time.Now().UTC()
	ranks := [][2]int{{0, 0}}
	signal := protocol.Signal{
		Version: protocol.Version, Start: &protocol.Start{At: now.Unix()},
		CA:      string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: manager.Certificate().Raw})),
		Writer:  &protocol.Writer{Author: protocol.Author{Workload: "job", Member: "worker-0"}, Run: []string{"job"}, Ungated: now, RunID: now.Format("20060102-150405") + "-abcdef"},
		Joining: &protocol.Joining{UID: "pod", Host: "localhost", Ungated: now, Epoch: "first"},
		Group:   &protocol.Group{Epoch: "first", Coordinator: "localhost", Ranks: ranks, RoleSize: 1, Sidecars: &protocol.Sidecars{Committer: "localhost", Ranks: ranks}},
	}
	for folder, files := range map[string]map[string]string{
		protocol.SignalDir: {
			protocol.SignalFile: protocol.Encode(signal), protocol.JobFile: "train", protocol.RoleFile: "worker", protocol.IndexFile: "0", protocol.RankFile: "0", protocol.PodFile: "train-0",
		},
		protocol.KeyDir:      {protocol.KeyFile: "only-for-this-test-only-for-this-test"},
		protocol.TokenDir:    {protocol.TokenFile: "none"},
		protocol.AttemptsDir: {protocol.TokenFile: "none"},
		root + "/etc":        {"hosts": ""},
	} {
		expect.Error(t, os.MkdirAll(folder, 0o755), "")
		for name, content := range files {
			expect.Error(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o644), "")
		}
	}
	for _, c := range slices.Concat(p.spec.InitContainers, p.spec.Containers) {
		for _, mount := range c.VolumeMounts {
			if strings.HasPrefix(mount.MountPath, root) && mount.MountPath != protocol.EtcHosts {
				expect.Error(t, os.MkdirAll(mount.MountPath, 0o755), "")
			}
		}
	}
	return p
}

// serve keeps the attempts as the manager does, and takes any other report.
func (p *pod) serve(w http.ResponseWriter, r *http.Request) {
	var report protocol.AttemptsReport
	if r.URL.Path != protocol.AttemptsPath || json.NewDecoder(r.Body).Decode(&report) != nil {
		_, _ = io.WriteString(w, "null")
		return
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.attempts = p.attempts.With(report, time.Now())
	_, _ = io.WriteString(w, protocol.Encode(p.attempts.Verdict))
}

func (p *pod) stored() protocol.Attempts {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.attempts
}

func (p *pod) Write(data []byte) (int, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.log.Write(data)
}

func (p *pod) logs() string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.log.String()
}

// command returns that of a container, with the variables that the spec and the controller would give it.
func (p *pod) command(name string) *exec.Cmd {
	containers := slices.Concat(p.spec.InitContainers, p.spec.Containers)
	c := containers[slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name })]
	program := built("jobwire-wrapper")
	if protocol.IsReserved(name) {
		program = built("jobwire-agent")
	}
	cmd := exec.Command(program, slices.Concat(c.Command[1:], c.Args)...)
	cmd.Env = append(os.Environ(), "CHECKPOINTS="+protocol.CheckpointsDir)
	for name, value := range framework.Named([]string{"pytorch"})[0].Shared([]framework.Peer{{FQDN: "127.0.0.1"}}).Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	fields := map[string]string{"spec.nodeName": "local", "status.podIP": "127.0.0.1"}
	for _, v := range c.Env {
		if v.ValueFrom != nil {
			v.Value = "0"
			if value, isKnown := fields[v.ValueFrom.FieldRef.FieldPath]; isKnown {
				v.Value = value
			}
		}
		cmd.Env = append(cmd.Env, v.Name+"="+v.Value)
	}
	cmd.Stdout, cmd.Stderr = p, p
	cmd.WaitDelay = time.Second
	return cmd
}

// start returns a channel that is closed when the command has ended. The test's end stops it.
func (p *pod) start(cmd *exec.Cmd) <-chan struct{} {
	expect.Error(p.T, cmd.Start(), "")
	ended := make(chan struct{})
	go func() { _ = cmd.Wait(); close(ended) }()
	p.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
		<-ended
	})
	return ended
}

func (p *pod) await(what string, holds func() bool) {
	p.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.Fatalf("gave up waiting for %s:\n%s", what, p.logs())
		}
	}
}

func (p *pod) awaitLog(text string) {
	p.Helper()
	p.await(text, func() bool { return strings.Contains(p.logs(), text) })
}

// succeeds runs the main container to the job's end.
func (p *pod) succeeds() {
	p.Helper()
	p.start(p.command("main"))
	p.await("a verdict", func() bool { return p.stored().Verdict != nil })
	if cause := p.stored().Verdict.Cause; cause != nil {
		p.Fatalf("%s:\n%s", cause, p.logs())
	}
}

// printed returns the rest of each line that starts with a word.
func (p *pod) printed(word string) (values []string) {
	for line := range strings.Lines(p.logs()) {
		if rest, found := strings.CutPrefix(line, word+" "); found {
			values = append(values, strings.TrimSpace(rest))
		}
	}
	return values
}

// stacks asks the wrapper, as "jobwire stacks" does.
func (p *pod) stacks() *stacks.Report {
	return expect.Must(stacks.Parse(expect.Must(exec.Command(built("jobwire-wrapper"), protocol.Stacks).Output())))
}

// running returns a template whose main container runs a command.
func running(command []string, settings ...string) kube.Template {
	return kube.Script("train", "", settings...).With(func(_ *corev1.PodSpec, main *corev1.Container) {
		main.Command = command
		main.TerminationMessagePath = os.DevNull
	})
}
