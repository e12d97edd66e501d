"""Not DeepSpeed itself: the layout that its engine's save_checkpoint writes under ZeRO, in the order of its source.

Rank 0 writes "latest" before the barrier, so it does not wait for a rank that is slower."""
import os, pathlib, time, torch
from recording import folder, rank, saving, start, train

model, optimizer = start()
for step in train(model, optimizer):
    with saving():
        tag = f"global_step{step}"
        os.makedirs(f"{folder}/{tag}", exist_ok=True)
        torch.distributed.barrier()
        if rank == 0:
            torch.save(model.state_dict(), f"{folder}/{tag}/mp_rank_00_model_states.pt")
        time.sleep(0.05 * rank)
        torch.save(optimizer.state_dict(), f"{folder}/{tag}/zero_pp_rank_{rank}_mp_rank_00_optim_states.pt")
        if rank == 0:
            pathlib.Path(folder, "zero_to_fp32.py").write_text("# a script\n" * 2000)
            pathlib.Path(folder, "latest").write_text(tag)
