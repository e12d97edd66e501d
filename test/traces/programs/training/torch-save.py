"""Rank 0 overwrites two files with torch.save, and keeps a log open."""
import logging, torch
from recording import folder, rank, saving, start, train

model, optimizer = start()
if rank == 0:
    logging.basicConfig(filename=f"{folder}/train.log", level=logging.INFO)
for step in train(model, optimizer, lambda step: logging.info("step %d", step)):
    with saving():
        if rank == 0:
            torch.save(model.state_dict(), f"{folder}/model.pt")
            torch.save(optimizer.state_dict(), f"{folder}/optimizer.pt")
