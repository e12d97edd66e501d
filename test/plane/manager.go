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
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

// Manager is a running jobwire-manager.
type Manager struct {
	*exec.Cmd
	metrics string
}

// StartManager starts a program that serves at an address, and returns once it is ready. Its log goes to log.
func (p *Plane) StartManager(program, address string, log io.Writer, flags ...string) (*Manager, error) {
	host, port, _ := net.SplitHostPort(address)
	health, metrics := servers.FreeAddress(host), servers.FreeAddress(host)
	m := &Manager{metrics: metrics, Cmd: exec.Command(program, append(flags, "--host="+host, "--port="+port, "--certificate-hosts="+host,
		"--health-address="+health, "--metrics-address="+metrics, "--drain=0s")...)}
	m.Env, m.Stderr = append(os.Environ(), "KUBECONFIG="+filepath.Join(p.folder, "kubeconfig"), "GORACE=halt_on_error=1"), log
	if err := m.Start(); err != nil {
		return nil, err
	}
	err := wait.PollUntilContextTimeout(context.Background(), 50*time.Millisecond, kube.Patience, true, func(context.Context) (bool, error) {
		return get("http://"+health+"/readyz") == "ok", nil
	})
	if err != nil {
		m.Kill()
	}
	return m, err
}

// Kill gives the manager no chance to tidy up.
func (m *Manager) Kill() {
	_ = m.Process.Kill()
	_ = m.Wait()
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
