package submit

import (
	"strings"
	"testing"

	"jobwire.io/jobwire/test/expect"
)

func TestTheFrameworkFollowsFromTheCommand(t *testing.T) {
	scripts := map[string]string{
		"ddp.py": "import os, torch.distributed as dist\r\n", "fit.py": "import torch\nimport lightning as L\n", "flax.py": "  from jax.numpy import ones\n", "plain.py": "# import torch\nimport torchaudit\n",
	}
	read := func(name string) string { return scripts[name] }
	for command, want := range map[string]string{
		"torchrun plain.py":                                         "pytorch",
		"/opt/bin/torchrun fit.py":                                  "pytorch",
		"python -m torch.distributed.run plain.py":                  "pytorch",
		"accelerate launch ddp.py":                                  "accelerate",
		"uv run deepspeed ddp.py":                                   "deepspeed",
		"sh -c pip install accelerate deepspeed && torchrun ddp.py": "pytorch",
		"bash -c python plain.py; accelerate launch x.py":           "accelerate",
		"python ddp.py --strategy deepspeed":                        "pytorch",
		"python -u fit.py":                                          "lightning",
		"python flax.py":                                            "jax",
		"python plain.py":                                           "",
		"./solver":                                                  "",
	} {
		expect.Equal(t, command+": "+FrameworkOf(strings.Fields(command), 2, read), command+": "+want)
	}
	expect.Equal(t, FrameworkOf([]string{"python", "ddp.py"}, 1, read), "")
	expect.Equal(t, FrameworkOf([]string{"torchrun", "ddp.py"}, 1, read), "pytorch")
}
