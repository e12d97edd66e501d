package plane

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

// Manager is a jobwire-manager that is started again whenever it ends, as under a kubelet.
type Manager struct {
	metrics string
	process atomic.Pointer[os.Process]
	stop    context.CancelFunc
	running sync.WaitGroup
}

// logBeginning keeps enough of a log to say why its program has not started.
type logBeginning []byte

func (l *logBeginning) Write(text []byte) (int, error) {
	const limit = 3000
	*l = append(*l, text[:min(len(text), limit-len(*l))]...)
	return len(text), nil
}

// StartManager starts a program that serves at an address, and returns once it is ready. Its log goes to log.
func (p *Plane) StartManager(program, address string, log io.Writer, flags ...string) (*Manager, error) {
	host, port, _ := net.SplitHostPort(address)
	ctx, stop := context.WithCancel(context.Background())
	health := servers.FreeAddress(host)
	m := &Manager{metrics: servers.FreeAddress(host), stop: stop}
	flags = append(flags, "--host="+host, "--port="+port, "--certificate-hosts="+host, "--health-address="+health, "--metrics-address="+m.metrics)
	var beginning logBeginning
	m.running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			cmd := exec.CommandContext(ctx, program, flags...)
			cmd.Env = append(os.Environ(), "KUBECONFIG="+filepath.Join(p.folder, "kubeconfig"))
			cmd.Stderr = io.MultiWriter(log, &beginning)
			if cmd.Start() == nil {
				m.process.Store(cmd.Process)
				_ = cmd.Wait()
			}
		}
	})
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, kube.Patience, true, func(context.Context) (bool, error) {
		return get("http://"+health+"/readyz") == "ok", nil
	})
	if err != nil {
		m.Stop()
		return m, fmt.Errorf("the manager is not ready: %w; its log begins:\n%s", err, beginning)
	}
	return m, nil
}

// PID returns the present process's.
func (m *Manager) PID() int { return m.process.Load().Pid }

// Crash kills the present process, which has no chance to tidy up.
func (m *Manager) Crash() { _ = m.process.Load().Kill() }

// Stop kills the manager for good.
func (m *Manager) Stop() {
	m.stop()
	m.running.Wait()
}

// Metric returns the sum of the series whose lines have all of these words.
func (m *Manager) Metric(name string, words ...string) (sum float64) {
next:
	for line := range strings.Lines(get("http://" + m.metrics + "/metrics")) {
		for _, word := range words {
			if !strings.Contains(line, word) {
				continue next
			}
		}
		if fields := strings.Fields(line); strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ") {
			value, _ := strconv.ParseFloat(fields[len(fields)-1], 64)
			sum += value
		}
	}
	return sum
}

// Writes counts the manager's requests that change something, its lease included.
func (m *Manager) Writes() (sum float64) {
	for _, method := range []string{"POST", "PUT", "PATCH", "DELETE"} {
		sum += m.Metric("rest_client_requests_total", fmt.Sprintf("method=%q", method))
	}
	return sum
}

func get(url string) string {
	response, err := (&http.Client{Timeout: 10 * time.Second}).Get(url)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}
