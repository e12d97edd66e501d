# Lightning on two pods, which resumes from its last epoch.
apiVersion: v1
kind: ConfigMap
metadata: {name: lightning}
data:
  train.py: |
    import torch, pytorch_lightning as pl

    class Model(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(32, 32)

        def training_step(self, batch):
            return self.layer(batch).square().mean()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    pl.seed_everything(0)
    model, data = Model(), torch.utils.data.DataLoader(torch.randn(160, 32), batch_size=8)
    trainer = pl.Trainer(
        accelerator="cpu", strategy="ddp", max_epochs=15, logger=False, enable_progress_bar=False,
        callbacks=[pl.callbacks.ModelCheckpoint("/checkpoints", save_last="link")])
    trainer.fit(model, data, ckpt_path="last")
    print("weights", sum(p.double().abs().sum().item() for p in model.parameters()))
---
apiVersion: batch/v1
kind: Job
metadata: {name: lightning}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  podFailurePolicy:
    rules:
    - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
  template:
    metadata:
      labels: {jobwire.io/job: auto}
      annotations:
        jobwire.io/framework: pytorch
        jobwire.io/configmaps: lightning:/code
        jobwire.io/max-restarts: "10"
        jobwire.io/checkpoint: s3://results/checkpoints
        jobwire.io/storage-secret: store
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: trainer:1
        command: [python, -u, /code/train.py]
