# Hugging Face's Trainer on two pods, which ends with its best model. Every rank reads that from rank 0's files, so the folder must be shared.
apiVersion: v1
kind: ConfigMap
metadata: {name: best}
data:
  train.py: |
    import torch, transformers
    from transformers.trainer_utils import get_last_checkpoint

    # Only on CPUs: the Trainer resumes onto the device "cpu:0", which PyTorch does not know.
    torch.serialization.register_package(11, lambda _: None, lambda storage, device: storage if device == "cpu:0" else None)
    transformers.set_seed(0)
    model = transformers.BertForSequenceClassification(transformers.BertConfig(
        vocab_size=50, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32))
    # The labels are noise, so the model overfits, and the best one is not the last.
    data = [{"input_ids": ids, "labels": label} for ids, label in zip(torch.randint(50, (96, 8)), torch.randint(2, (96,)))]
    arguments = transformers.TrainingArguments(
        output_dir="/checkpoints", max_steps=100, save_steps=10, save_total_limit=2,
        eval_strategy="steps", eval_steps=10, load_best_model_at_end=True, report_to="tensorboard",
        learning_rate=1e-2, use_cpu=True, ddp_backend="gloo", disable_tqdm=True)
    trainer = transformers.Trainer(model, arguments, train_dataset=data[:64], eval_dataset=data[64:])
    trainer.train(resume_from_checkpoint=get_last_checkpoint("/checkpoints"))
    loss = trainer.evaluate()["eval_loss"]
    print("weights", sum(p.double().abs().sum().item() for p in model.parameters()), "loss", loss)
---
apiVersion: batch/v1
kind: Job
metadata: {name: best}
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
        jobwire.io/configmaps: best:/code
        jobwire.io/shm: 256Mi
        jobwire.io/max-restarts: "10"
        jobwire.io/checkpoint-volume: pvc://checkpoints
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: trainer:1
        command: [torchrun, /code/train.py]
