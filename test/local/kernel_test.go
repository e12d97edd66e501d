//go:build local

package local

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
)

// These tests change the kernel's settings, so they run only in the virtual machine that the script "boot" starts.
func needsOwnKernel(t *testing.T) {
	if !strings.Contains(string(expect.Must(os.ReadFile("/proc/cmdline"))), "jobwire.test") {
		t.Fatal("run this with: make test-kernel")
	}
}

func write(t *testing.T, file, value string) {
	t.Helper()
	expect.Error(t, os.WriteFile(file, []byte(value), 0o644), "")
}

func TestStacksAreReadUnderTheKernelsYama(t *testing.T) {
	needsOwnKernel(t)
	const program = "import os, time\nif os.fork(): os._exit(os.wait()[1])\nos.setsid()\ndef rest(): print('ready', flush=True); time.sleep(3600)\nrest()"
	for scope, want := range map[string]string{"1": "in <string>:4 rest", "2": "ptrace_scope is above 1"} {
		t.Run("ptrace_scope "+scope, func(t *testing.T) {
			write(t, "/proc/sys/kernel/yama/ptrace_scope", scope)
			p := newPod(t, running([]string{"/usr/bin/python3", "-c", program}, "max-restarts=0"))
			// Root would pass Yama by its capability.
			const nobody = 65534
			expect.Error(t, os.Chown(protocol.RunDir, nobody, nobody), "")
			expect.Error(t, os.Chown(protocol.EtcHosts, nobody, nobody), "")
			main := p.command("main")
			main.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
			p.start(main)
			p.awaitLog("ready")
			var seen string
			for _, g := range p.stacks().Groups {
				seen += g.Predicate() + "\n"
			}
			if !strings.Contains(seen, want) {
				t.Errorf("want %q in %q", want, seen)
			}
		})
	}
}

func TestAContainerThatTheKernelKillsWholeUsesOneRestart(t *testing.T) {
	needsOwnKernel(t)
	const cgroup = "/sys/fs/cgroup/container"
	write(t, "/sys/fs/cgroup/cgroup.subtree_control", "+memory")
	expect.Error(t, os.Mkdir(cgroup, 0o755), "")
	write(t, cgroup+"/memory.max", "100M")
	// The kubelet sets this under cgroup v2.
	write(t, cgroup+"/memory.oom.group", "1")
	folder := expect.Must(os.Open(cgroup))
	defer folder.Close()

	const program = "import os\nif os.environ['JOBWIRE_ATTEMPT'] == '0': b'x' * (300 << 20)"
	p := newPod(t, running([]string{"/usr/bin/python3", "-c", program}, "max-restarts=1"))
	first := p.command("main")
	first.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(folder.Fd())}
	<-p.start(first)
	expect.Equal(t, first.ProcessState.String(), "signal: killed")

	p.succeeds()
	attempts := p.stored()
	expect.Equal(t, attempts.Tally.Restarts, 1)
	expect.Equal(t, attempts.History[0].Cause.Kind, protocol.Died)
}
