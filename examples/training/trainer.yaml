# Hugging Face's Trainer on two pods, which resumes after any fault.
apiVersion: v1
kind: ConfigMap
metadata: {name: trainer}
data:
  train.py: |
    import torch, transformers
    from transformers.trainer_utils import get_last_checkpoint

    # Only on CPUs: the Trainer resumes onto the device "cpu:0", which PyTorch does not know.
    torch.serialization.register_package(11, lambda _: None, lambda storage, device: storage if device == "cpu:0" else None)
    transformers.set_seed(0)
    model = transformers.BertForSequenceClassification(transformers.BertConfig(
        vocab_size=50, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32))
    data = [{"input_ids": ids, "labels": ids[0] % 2} for ids in torch.randint(50, (400, 8))]
    arguments = transformers.TrainingArguments(
        output_dir="/checkpoints", max_steps=150, save_steps=10, save_total_limit=2,
        report_to="tensorboard", logging_steps=5, dataloader_num_workers=1,
        learning_rate=1e-3, use_cpu=True, ddp_backend="gloo", disable_tqdm=True)
    trainer = transformers.Trainer(model, arguments, train_dataset=data)
    trainer.train(resume_from_checkpoint=get_last_checkpoint("/checkpoints"))
    print("weights", sum(p.double().abs().sum().item() for p in model.parameters()))
---
apiVersion: batch/v1
kind: Job
metadata: {name: trainer}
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
        jobwire.io/configmaps: trainer:/code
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
        command: [torchrun, /code/train.py]
