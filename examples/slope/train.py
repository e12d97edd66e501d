"""Fits a line, and knows nothing of jobwire. It saves to ./checkpoints, and logs to ./runs."""
import argparse
import os
import time

import torch
from torch.utils.tensorboard import SummaryWriter

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.1)
parser.add_argument("--steps", type=int, default=20)
parser.add_argument("--report", default="report.txt")
args = parser.parse_args()

model = torch.nn.Linear(1, 1, bias=False)
optimizer = torch.optim.SGD(model.parameters(), lr=args.lr)
done = 0
os.makedirs("checkpoints", exist_ok=True)
if os.path.exists("checkpoints/last.pt"):
    state = torch.load("checkpoints/last.pt")
    model.load_state_dict(state["model"])
    done = state["step"]
print(f"starting at step {done}")

board = SummaryWriter("runs")
for step in range(done + 1, args.steps + 1):
    x = torch.ones(1, 1)
    optimizer.zero_grad()
    loss = (model(x) - 3 * x).square().mean()
    if loss > 1e6:
        raise FloatingPointError(f"the loss has diverged at step {step}")
    loss.backward()
    optimizer.step()
    board.add_scalar("loss", loss.item(), step)
    board.flush()
    torch.save({"model": model.state_dict(), "step": step}, "checkpoints/last.pt")
    time.sleep(1)

with open(args.report, "w") as report:
    print(f"the slope is {model.weight.item():.1f}", file=report)
