"""Rank 0 saves under a temporary name, renames, and keeps two saves."""
import os, torch
from recording import folder, rank, saving, start, train

model, optimizer = start()
for step in train(model, optimizer):
    with saving():
        if rank == 0:
            torch.save([model.state_dict(), optimizer.state_dict()], f"{folder}/step-{step}.pt.tmp")
            os.replace(f"{folder}/step-{step}.pt.tmp", f"{folder}/step-{step}.pt")
    if rank == 0 and step > 6:
        os.remove(f"{folder}/step-{step - 6}.pt")
