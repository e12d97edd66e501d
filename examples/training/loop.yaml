# A plain loop, in which rank 0 overwrites one file and keeps a log open beside it.
apiVersion: v1
kind: ConfigMap
metadata: {name: loop}
data:
  train.py: |
    import logging, os, torch, torch.distributed as dist
    from torch.utils.data import DataLoader, DistributedSampler

    dist.init_process_group("gloo")
    if dist.get_rank() == 0:
        logging.basicConfig(filename="/checkpoints/train.log", level=logging.INFO)
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(32, 32))
    optimizer = torch.optim.Adam(model.parameters())
    data = torch.randn(160, 32)
    loader = DataLoader(data, batch_size=8, sampler=DistributedSampler(data), num_workers=1)

    saved = {"epoch": 0}
    if os.path.exists("/checkpoints/last.pt"):
        saved = torch.load("/checkpoints/last.pt")
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
    for epoch in range(saved["epoch"] + 1, 16):
        loader.sampler.set_epoch(epoch)
        for batch in loader:
            optimizer.zero_grad()
            loss = model(batch).square().mean()
            loss.backward()
            optimizer.step()
        logging.info("epoch %d, loss %f", epoch, loss.item())
        if dist.get_rank() == 0:
            torch.save({"epoch": epoch, "model": model.state_dict(), "optimizer": optimizer.state_dict()}, "/checkpoints/last.pt")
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
        jobwire.io/configmaps: loop:/code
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
