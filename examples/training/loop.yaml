# A plain loop, in which rank 0 overwrites one file.
apiVersion: v1
kind: ConfigMap
metadata: {name: loop}
data:
  train.py: |
    import os, torch, torch.distributed as dist

    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(32, 32))
    optimizer = torch.optim.Adam(model.parameters())
    saved = {"step": 0}
    if os.path.exists("/checkpoints/last.pt"):
        saved = torch.load("/checkpoints/last.pt")
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
    for step in range(saved["step"] + 1, 151):
        torch.manual_seed(1000 * step + dist.get_rank())
        optimizer.zero_grad()
        model(torch.randn(8, 32)).square().mean().backward()
        optimizer.step()
        if step % 10 == 0 and dist.get_rank() == 0:
            torch.save({"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}, "/checkpoints/last.pt")
    print("weights", sum(p.double().abs().sum().item() for p in model.parameters()))
    dist.destroy_process_group()
---
apiVersion: batch/v1
kind: Job
metadata: {name: loop}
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
        jobwire.io/configmaps: loop:/code
        jobwire.io/max-restarts: "10"
        jobwire.io/checkpoint: s3://results/checkpoints
        jobwire.io/storage-secret: store
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: trainer:1
        command: [python, -u, /code/train.py]
