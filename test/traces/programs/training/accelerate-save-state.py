"""Accelerate's save_state, which names its folders and keeps two."""
import accelerate
from recording import folder, rank, saving, start, train

model, optimizer = start()
project = accelerate.utils.ProjectConfiguration(folder, automatic_checkpoint_naming=True, total_limit=2)
accelerator = accelerate.Accelerator(cpu=True, project_config=project)
model, optimizer = accelerator.prepare(model, optimizer)
for step in train(model, optimizer):
    with saving():
        accelerator.save_state()
