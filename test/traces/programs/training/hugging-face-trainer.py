"""Hugging Face's Trainer, which keeps two saves and reports to TensorBoard."""
import time, torch, transformers
from recording import SAVES, folder, saving


class Trainer(transformers.Trainer):
    def training_step(self, *arguments):
        time.sleep(0.25)
        return super().training_step(*arguments)

    def _save_checkpoint(self, *arguments):
        with saving():
            super()._save_checkpoint(*arguments)


model = transformers.BertForSequenceClassification(transformers.BertConfig(
    vocab_size=500, hidden_size=128, num_hidden_layers=2, num_attention_heads=2, intermediate_size=256))
data = [{"input_ids": ids, "labels": ids[0] % 2} for ids in torch.randint(500, (400, 8))]
arguments = transformers.TrainingArguments(
    output_dir=folder, max_steps=3 * SAVES, save_steps=3, save_total_limit=2, logging_steps=1, report_to="tensorboard",
    use_cpu=True, ddp_backend="gloo", disable_tqdm=True)
Trainer(model, arguments, train_dataset=data).train()
