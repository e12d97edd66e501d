package servers

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"jobwire.io/jobwire/test/expect"
)

// MooseFS starts that distributed file system, with one chunk server. It returns the command that mounts it at a further argument.
// Its chunk servers refuse a host on loopback.
func MooseFS(tb testing.TB, host string) (mount []string) {
	tb.Helper()
	if out, err := exec.Command(filepath.Join(Root(), "test/cluster/tool"), "debian", "moosefs-master", "moosefs-chunkserver", "moosefs-client").CombinedOutput(); err != nil {
		tb.Fatalf("installing MooseFS: %v: %s", err, out)
	}
	folder := tb.TempDir()
	write := func(name, text string) string {
		expect.Must(0, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o644))
		return filepath.Join(folder, name)
	}
	listening := func(service string) (settings, port string) {
		_, port, _ = net.SplitHostPort(FreeAddress(host))
		return fmt.Sprintf("%s_LISTEN_HOST = %s\n%[1]s_LISTEN_PORT = %[3]s\n", service, host, port), port
	}
	common := "WORKING_USER = root\nWORKING_GROUP = root\nNICE_LEVEL = 0\nDATA_PATH = " + folder + "\n"
	forLoggers, _ := listening("MATOML")
	forChunks, chunksPort := listening("MATOCS")
	forClients, clientsPort := listening("MATOCL")
	write("metadata.mfs", "MFSM NEW")
	exports := write("exports.cfg", "* / rw,alldirs,admin,maproot=0:0\n")
	master := write("master.cfg", common+forLoggers+forChunks+forClients+"EXPORTS_FILENAME = "+exports+"\n")
	start(tb, net.JoinHostPort(host, clientsPort), nil, "/usr/sbin/mfsmaster", "-f", "-c", master)

	forData, dataPort := listening("CSSERV")
	disks := write("disks.cfg", tb.TempDir()+"\n")
	chunks := write("chunks.cfg", common+forData+fmt.Sprintf("MASTER_HOST = %s\nMASTER_PORT = %s\nHDD_CONF_FILENAME = %s\n", host, chunksPort, disks))
	start(tb, net.JoinHostPort(host, dataPort), nil, "/usr/sbin/mfschunkserver", "-f", "-c", chunks)
	return []string{"mfsmount", "-H", host, "-P", clientsPort}
}
