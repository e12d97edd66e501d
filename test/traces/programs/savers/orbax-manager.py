"""Orbax's CheckpointManager on one host, which keeps two saves."""
import time
from marks import SAVES, folder, only_rank_0, saving

only_rank_0()
import jax, orbax.checkpoint as ocp

manager = ocp.CheckpointManager(folder, options=ocp.CheckpointManagerOptions(max_to_keep=2))
for step in range(1, SAVES + 1):
    state = {f"layer{i}": jax.random.normal(jax.random.key(step + i), (256, 256)) for i in range(4)}
    time.sleep(0.75)
    with saving():
        manager.save(step, args=ocp.args.StandardSave(state))
        manager.wait_until_finished()
