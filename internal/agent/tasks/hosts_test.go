package tasks

import (
	"os"
	"testing"
	"testing/fstest"

	"jobwire.io/jobwire/test/expect"
)

func TestAPodWritesItsOwnHostsFiles(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	expect.Error(t, os.CopyFS(from, fstest.MapFS{
		"hosts.ranges": {Data: []byte(`{"v":1,"lines":[{"before":"w-","first":9,"count":2,"after":".s\n"}]}`)}, "plain.host": {Data: []byte("p\n")}, "..data/hosts": {},
	}), "")
	expect.Error(t, writeHosts(from, to), "")
	expect.Equal(t, len(expect.Must(os.ReadDir(to))), 2)
	expect.Equal(t, string(expect.Must(os.ReadFile(to+"/hosts")))+string(expect.Must(os.ReadFile(to+"/plain.host"))), "w-9.s\nw-10.s\np\n")
}
