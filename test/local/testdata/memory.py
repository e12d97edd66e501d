"""Leaves memory to a process in a session of its own, and crashes. The next attempt says what is free."""
import os, subprocess, sys, time

import torch

device = sys.argv[1]


def free():
    if device == "cuda":
        return torch.cuda.mem_get_info()[0]
    return -(1 << 30) * os.path.exists("/proc/" + holder())


def holder():
    name = os.environ["CHECKPOINTS"] + "-holder"
    return open(name).read() if os.path.exists(name) else "none"


if len(sys.argv) > 2:
    kept = torch.ones(free() // 2 if device == "cuda" else 1, dtype=torch.uint8, device=device)
    open(os.environ["CHECKPOINTS"] + "-holder", "w").write(str(os.getpid()))
    print(kept[-1].item(), flush=True)
    time.sleep(3600)
print("free", free())
if os.environ["JOBWIRE_ATTEMPT"] == "0":
    child = subprocess.Popen([sys.executable, __file__, device, "hold"], stdout=subprocess.PIPE, start_new_session=True)
    child.stdout.readline()
    print("free", free())
    os._exit(1)
