# A sharded model, saved with PyTorch's distributed checkpoints. It resumes at any size.
apiVersion: v1
kind: ConfigMap
metadata: {name: sharded}
data:
  train.py: |
    import os, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
    from torch.distributed.fsdp import fully_shard
    from torch.utils.tensorboard import SummaryWriter

    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model = fully_shard(torch.nn.Linear(32, 32), mesh=dist.init_device_mesh("cpu", (dist.get_world_size(),)))
    optimizer = torch.optim.Adam(model.parameters())
    loader = torch.utils.data.DataLoader(torch.randn(80, 32), batch_size=8, shuffle=True, num_workers=1)
    board = SummaryWriter(f"/checkpoints/runs/{dist.get_rank()}")

    def state(epoch):
        weights, moments = get_state_dict(model, optimizer)
        return {"model": weights, "optimizer": moments, "epoch": epoch}

    saved = {"epoch": 0}
    if os.path.exists("/checkpoints/last/.metadata"):
        saved = state(0)
        dcp.load(saved, checkpoint_id="/checkpoints/last")
        set_state_dict(model, optimizer, model_state_dict=saved["model"], optim_state_dict=saved["optimizer"])
    for epoch in range(saved["epoch"] + 1, 16):
        torch.manual_seed(epoch)
        for batch in loader:
            optimizer.zero_grad()
            loss = model(batch).square().mean()
            loss.backward()
            optimizer.step()
        board.add_scalar("loss", loss.item(), epoch)
        dcp.save(state(epoch), checkpoint_id="/checkpoints/last")
    print("weights", sum(p.full_tensor().double().abs().sum().item() for p in model.parameters()))
    dist.destroy_process_group()
---
apiVersion: batch/v1
kind: Job
metadata: {name: sharded}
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
        jobwire.io/configmaps: sharded:/code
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
