package process

import (
	"bufio"
	"os/exec"
	"testing"

	"jobwire.io/jobwire/test/expect"
)

func TestOnlyFilesThatAreOpenForWritingBelowTheFolderAreNamed(t *testing.T) {
	folder := t.TempDir()
	program := exec.CommandContext(t.Context(), "sh", "-c", `cd $0; mkdir in inner; echo >in/read; exec 3>"in/a b" 4<>in/both 5<in/read 6>inner/c; echo ready; exec sleep 60`, folder)
	out := expect.Must(program.StdoutPipe())
	expect.Error(t, program.Start(), "")
	expect.Must(bufio.NewReader(out).ReadString('\n'))
	expect.Equal(t, Writing(folder+"/in"), []string{"a b", "both"})
}
