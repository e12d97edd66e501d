"""Imports torch once, which takes seconds. For each line of variables it then forks a program, and prints its PID."""
import json, os, runpy, signal, sys

import torch, torch.distributed, torch._dynamo

signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for line in sys.stdin:
    pid = os.fork()
    if pid == 0:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.environ.update(json.loads(line))
        os.dup2(2, 1)
        runpy.run_path(sys.argv[1], run_name="__main__")
        os._exit(0)
    print(pid, flush=True)
