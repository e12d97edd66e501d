"""Fits a line on all ranks together. If the job has /checkpoints, it saves there, and goes on from there."""
import os
import sys
import time

import torch
import torch.distributed as dist

from model.line import Line

SAVE = "/checkpoints/state.pt"
steps = int(sys.argv[1]) if len(sys.argv) > 1 else 10

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(Line())
optimizer = torch.optim.SGD(model.parameters(), lr=0.25)
done = 0
if os.path.exists(SAVE):
    state = torch.load(SAVE)
    model.load_state_dict(state["model"])
    done = state["step"]
print(f"rank {dist.get_rank()} of {dist.get_world_size()} starts at step {done}")

for step in range(done + 1, steps + 1):
    x = torch.ones(1, 1)
    optimizer.zero_grad()
    (model(x) - 3 * x).square().mean().backward()
    optimizer.step()
    if dist.get_rank() == 0 and os.path.isdir("/checkpoints"):
        torch.save({"model": model.state_dict(), "step": step}, SAVE)
    print(f"step {step}")
    time.sleep(1)

print(f"the slope is {model.module.weight.item():.2f} after step {steps}")
dist.destroy_process_group()
