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
            loss = self.layer(batch).square().mean()
            self.log("loss", loss)
            return loss

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    pl.seed_everything(0)
    model = Model()
    # With workers, Lightning shuffles the first epoch after a resume as if it were epoch 0, and the weights differ.
    data = torch.utils.data.DataLoader(torch.randn(160, 32), batch_size=8, num_workers=0)
    trainer = pl.Trainer(
        accelerator="cpu", strategy="ddp", max_epochs=15, enable_progress_bar=False,
        logger=pl.loggers.CSVLogger("/checkpoints"), log_every_n_steps=5,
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
  backoffLimit: 20
  podFailurePolicy:
    rules:
    - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
    - {action: FailJob, onExitCodes: {operator: In, values: [76]}}
  template:
    metadata:
      labels: {jobwire.io/job: auto}
      annotations:
        jobwire.io/framework: pytorch
        jobwire.io/configmaps: lightning:/code
        jobwire.io/shm: 256Mi
        jobwire.io/max-restarts: "10"
        jobwire.io/checkpoint: s3://results/checkpoints
        jobwire.io/checkpoint-volume: per-pod
        jobwire.io/storage-secret: store
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: trainer:1
        command: [python, -u, /code/train.py]
