"""Each rank overwrites its shard, and rank 0 the index."""
import json, safetensors.torch
from recording import folder, rank, saving, start, train

model, optimizer = start()
for step in train(model, optimizer):
    with saving():
        safetensors.torch.save_file(model[rank].state_dict(), f"{folder}/model-{rank + 1:05}-of-00002.safetensors")
        if rank == 0:
            with open(f"{folder}/model.safetensors.index.json", "w") as index:
                json.dump({"metadata": {"step": step}, "weight_map": list(model.state_dict())}, index, indent=2)
