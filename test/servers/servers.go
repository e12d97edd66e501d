// Package servers starts the object stores that tests and benchmarks save to.
package servers

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"jobwire.io/jobwire/test/expect"
)

// Root returns the project's folder, which is at or above the working one.
func Root() string {
	folder, _ := os.Getwd()
	for ; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, "Makefile")); err == nil {
			break
		}
	}
	return folder
}

// Tool installs a set of programs if need be, and returns its folder.
func Tool(name string) (string, error) {
	cmd := exec.Command(filepath.Join(Root(), "test/cluster/tool"), "install", name)
	cmd.Stderr = os.Stderr
	folder, err := cmd.Output()
	return strings.TrimSpace(string(folder)), err
}

// Listen listens on a free port.
func Listen(host string) net.Listener {
	listener, err := net.Listen("tcp", host+":0")
	if err != nil {
		panic(err)
	}
	return listener
}

// FreeAddress returns a host and a port on which nothing listens.
// It leaves a connection there in TIME_WAIT, so that for a minute the kernel gives the port only to a server that names it.
func FreeAddress(host string) string {
	listener := Listen(host)
	defer listener.Close()
	client := expect.Must(net.Dial("tcp", listener.Addr().String()))
	defer client.Close()
	// The side that closes first is the one that waits.
	_ = expect.Must(listener.Accept()).Close()
	return listener.Addr().String()
}

// Process is a server that a test may stop and start again.
type Process struct {
	Address string
	tb      testing.TB
	args    []string
	env     []string
	cmd     *exec.Cmd
}

func start(tb testing.TB, address string, env []string, args ...string) *Process {
	tb.Helper()
	if err := Guard(); err != nil {
		tb.Fatal(err)
	}
	p := &Process{Address: address, tb: tb, args: args, env: env}
	p.Start()
	tb.Cleanup(p.Stop)
	return p
}

// Start starts the server, and returns once it listens.
func (p *Process) Start() {
	p.tb.Helper()
	p.cmd = exec.CommandContext(context.Background(), p.args[0], p.args[1:]...)
	p.cmd.Env = append(os.Environ(), p.env...)
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	err := p.cmd.Start()
	for deadline := time.Now().Add(2 * time.Minute); err == nil; time.Sleep(50 * time.Millisecond) {
		if connection, refused := net.Dial("tcp", p.Address); refused == nil {
			connection.Close()
			return
		} else if time.Now().After(deadline) {
			err = fmt.Errorf("%s does not listen: %w", p.args[0], refused)
		}
	}
	p.tb.Fatal(err)
}

// PID returns the running server's.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stop kills the server.
func (p *Process) Stop() {
	if p.cmd != nil {
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
		_ = p.cmd.Wait()
		p.cmd = nil
	}
}

func tool(tb testing.TB, set, program string) string {
	tb.Helper()
	folder, err := Tool(set)
	if err != nil {
		tb.Fatalf("installing %s: %v", set, err)
	}
	return filepath.Join(folder, "bin", program)
}

// Python returns the path of a CPython: conda-forge's of a version such as "3.12", or with "debian" that system's stripped build.
func Python(build string) (string, error) {
	if build == "debian" {
		return "/usr/bin/python3", exec.Command(filepath.Join(Root(), "test/cluster/tool"), "debian", "python3").Run()
	}
	folder, err := Tool("python" + build)
	return folder + "/bin/python", err
}
