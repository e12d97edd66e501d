package supervisor

import (
	"strings"
	"testing"

	"jobwire.io/jobwire/test/expect"
)

func TestLaunchersGetTheJobsFlags(t *testing.T) {
	const job = "launch --num_machines 2 --machine_rank 1 --main_process_ip a --main_process_port 9 --num_processes 8 --deepspeed_multinode_launcher standard"
	for _, c := range []struct {
		command     string
		accelerated bool
		want        string
	}{
		{"accelerate launch train.py", true, job + " train.py"},
		{"accelerate launch train.py", false, job + " --cpu train.py"},
		{"accelerate launch --use-fsdp train.py", false, job + " --use-fsdp train.py"},
		{"accelerate env", false, "env"},
		{"deepspeed train.py", true, "--no_ssh --node_rank 1 --master_addr a --master_port 9 train.py"},
	} {
		words := strings.Fields(c.command)
		expect.Equal(t, strings.Join(launchers[words[0]](words[1:], machine{"1", "2", "4", "a", "9", c.accelerated}), " "), c.want)
	}
}
