"""Rank 0 writes to TensorBoard and commits to SQLite at every step, beside its saves."""
import sqlite3, torch, torch.utils.tensorboard
from recording import folder, rank, saving, start, train

model, optimizer = start()
if rank == 0:
    board = torch.utils.tensorboard.SummaryWriter(f"{folder}/runs")
    database = sqlite3.connect(f"{folder}/study.db")
    database.execute("create table losses (step integer)")


def log(step):
    if rank == 0:
        board.add_scalar("loss", 1 / step, step)
        board.flush()
        with database:
            database.execute("insert into losses values (?)", (step,))


for step in train(model, optimizer, log):
    with saving():
        torch.save([model.state_dict(), optimizer.state_dict()], f"{folder}/rank{rank}.pt")
