"""Adds up a one from each process, each on its own device."""
import os, sys

import torch
import torch.distributed as dist

on_gpus = sys.argv[1] == "cuda"
dist.init_process_group("nccl" if on_gpus else "gloo")
one = torch.ones(1, device="cuda:" + os.environ["LOCAL_RANK"] if on_gpus else "cpu")
dist.all_reduce(one)
os.write(1, f"sum {int(one)}\nkept-to-cpus {os.environ.get('ACCELERATE_USE_CPU', 'false')}\n".encode())
dist.destroy_process_group()
