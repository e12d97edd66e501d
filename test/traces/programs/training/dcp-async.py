"""Asynchronous distributed checkpoints, each into a new folder."""
import torch.distributed.checkpoint as dcp
from recording import folder, rank, saving, start, train

model, optimizer = start()
for step in train(model, optimizer):
    with saving():
        dcp.async_save(model.state_dict(), checkpoint_id=f"{folder}/step-{step}").result()
