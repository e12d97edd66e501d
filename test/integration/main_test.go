//go:build integration

// Package integration tests the manager, under the chart's own rights, against a real API server.
package integration

import (
	"bytes"
	"cmp"
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	crlog "sigs.k8s.io/controller-runtime/pkg/log"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/plane"
)

var (
	release = cmp.Or(os.Getenv("KUBERNETES"), "1.34.3")
	program string
	shared  *installation
	// controlled has Kubernetes' own controllers too, which would undo what the other tests do by hand.
	controlled *installation
	logs       lockedBuffer
)

type lockedBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

type installation struct {
	*plane.Plane
	manager *plane.Manager
}

func TestMain(m *testing.M) {
	crlog.SetLogger(logr.Discard())
	code, err := run(m)
	if code != 0 || err != nil || regexp.MustCompile("DATA RACE|panic").Match(logs.text.Bytes()) {
		log.Fatalf("%v\nThe managers' logs end:\n%s", err, logs.text.Bytes()[max(0, logs.text.Len()-6000):])
	}
}

func run(m *testing.M) (int, error) {
	folder, err := os.MkdirTemp("", "jobwire-integration")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(folder)
	program = filepath.Join(folder, "jobwire-manager")
	// Under make test-race, GOFLAGS gives the manager the race detector too.
	build := exec.Command("go", "build", "-o", program, "../../cmd/jobwire-manager")
	build.Stderr = os.Stderr
	if build.Run() != nil {
		return 1, nil
	}
	shared, err = install()
	if err != nil {
		return 0, err
	}
	defer shared.end()
	controlled, err = install()
	if err != nil {
		return 0, err
	}
	defer controlled.end()
	if err := controlled.StartControllers(); err != nil {
		return 0, err
	}
	return m.Run(), nil
}

// install returns a control plane with a manager, for many tests.
func install() (*installation, error) {
	p, err := plane.Start(release)
	if err != nil {
		return nil, err
	}
	manager, err := p.StartManager(program, p.Address, &logs, "--lease=2m", "--move-members")
	if err != nil {
		return nil, errors.Join(err, p.Stop())
	}
	return &installation{p, manager}, nil
}

func (i *installation) end() {
	i.manager.Stop()
	_ = i.Stop()
}

// namespace returns a new one, once the API server trusts the webhook.
func (i *installation) namespace(t *testing.T) *kube.Namespace {
	t.Helper()
	n := kube.New(t, i.Config)
	n.Eventually(n.Probe)
	return n
}

func parallel(t *testing.T) *kube.Namespace {
	t.Helper()
	t.Parallel()
	return shared.namespace(t)
}

// own returns a control plane for one test, with no manager yet.
func own(t *testing.T, values ...string) *installation {
	t.Helper()
	p, err := plane.Start(release, values...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Stop() })
	return &installation{Plane: p}
}

func (i *installation) start(t *testing.T, address string, flags ...string) *plane.Manager {
	t.Helper()
	m, err := i.StartManager(program, address, &logs, flags...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Stop)
	return m
}
