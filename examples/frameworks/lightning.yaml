# Lightning under plain python, as one job across 2 pods. Each pod has other data, and both end with the same weight.
apiVersion: v1
kind: ConfigMap
metadata: {name: lightning-code}
data:
  train.py: |
    import pytorch_lightning as pl
    import torch

    class Line(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(1))

        def training_step(self, batch, _):
            return ((self.weight - batch) ** 2).mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.5)

    model = Line()
    trainer = pl.Trainer(max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False)
    trainer.fit(model, torch.utils.data.DataLoader(torch.tensor([2.0, 4.0])))
    print(f"weight {model.weight.item()} on rank {trainer.global_rank} of {trainer.world_size}")
---
apiVersion: batch/v1
kind: Job
metadata: {name: lightning}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels: {jobwire.io/job: lightning}
      annotations:
        jobwire.io/framework: lightning
        jobwire.io/configmaps: lightning-code:/code
    spec:
      restartPolicy: Never
      containers:
      - {name: main, image: pytorchlightning/pytorch_lightning, command: [python, /code/train.py]}
