"""Not Megatron-LM itself: the layout that its save_checkpoint writes in the torch format, in the order of its source.

Each rank writes its optimizer and then its model. Rank 0 names the iteration after a barrier."""
import pathlib, torch
from recording import folder, rank, saving, start, train

model, optimizer = start()
for step in train(model, optimizer):
    with saving():
        own = pathlib.Path(folder, f"iter_{step:07}", f"mp_rank_{rank:02}")
        own.mkdir(parents=True)
        torch.save(optimizer.state_dict(), own / "distrib_optim.pt")
        torch.save(model.state_dict(), own / "model_optim_rng.pt")
        torch.distributed.barrier()
        if rank == 0:
            pathlib.Path(folder, "latest_checkpointed_iteration.txt").write_text(str(step))
