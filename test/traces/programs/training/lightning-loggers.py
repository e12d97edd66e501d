"""Lightning, with its CSV and TensorBoard loggers, and a last.ckpt beside each epoch's file."""
import time, torch, pytorch_lightning as pl
from recording import SAVES, folder, saving


class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(512, 512)

    def training_step(self, batch):
        time.sleep(0.25)
        loss = self.layer(batch).square().mean()
        self.log("loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


class Checkpoint(pl.callbacks.ModelCheckpoint):
    def on_train_epoch_end(self, *arguments):
        with saving():
            super().on_train_epoch_end(*arguments)


loggers = [pl.loggers.CSVLogger(folder, "csv", flush_logs_every_n_steps=1), pl.loggers.TensorBoardLogger(folder, "board")]
trainer = pl.Trainer(
    accelerator="cpu", strategy="ddp", devices=1, num_nodes=2, max_epochs=SAVES, logger=loggers, log_every_n_steps=1,
    enable_progress_bar=False, callbacks=[Checkpoint(folder, save_last=True)])
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(48, 512), batch_size=8))
