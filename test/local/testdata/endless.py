"""Launches a kernel that never ends. The program blocks later, where it reads a result."""
import sys, time

import torch

device = sys.argv[1]
result = torch.ones(1, device=device)
result.item()


def launch():
    if device == "cuda":
        torch.cuda._sleep(1 << 60)


def read_result():
    print("launched")
    result.item()
    if device == "cpu":
        time.sleep(3600)


launch()
read_result()
