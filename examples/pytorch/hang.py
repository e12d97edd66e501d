"""Hangs on purpose. In step 2, rank 1 asks for a lock that it already holds, and the other ranks wait for it."""
import threading

import torch
import torch.distributed as dist

cache = threading.Lock()


def refill():
    """Takes the lock, as its caller has done."""
    rows = []
    with cache:
        return rows


dist.init_process_group("gloo")
for step in range(1, 10):
    print(f"step {step}")
    with cache:
        batch = refill() if (step, dist.get_rank()) == (2, 1) else []
    dist.all_reduce(torch.tensor([len(batch)]))
