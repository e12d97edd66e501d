"""Distributed checkpoints, always into the same folder."""
import torch.distributed.checkpoint as dcp
from recording import folder, rank, saving, start, train

model, optimizer = start()
for step in train(model, optimizer):
    with saving():
        dcp.save(model.state_dict(), checkpoint_id=f"{folder}/last")
