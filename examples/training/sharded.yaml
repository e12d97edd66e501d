# A sharded model, saved with PyTorch's distributed checkpoints. It resumes at any size.
apiVersion: v1
kind: ConfigMap
metadata: {name: sharded}
data:
  train.py: |
    import os, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
    from torch.distributed.fsdp import fully_shard

    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model = fully_shard(torch.nn.Linear(32, 32), mesh=dist.init_device_mesh("cpu", (dist.get_world_size(),)))
    optimizer = torch.optim.Adam(model.parameters())

    def state(step):
        weights, moments = get_state_dict(model, optimizer)
        return {"model": weights, "optimizer": moments, "step": step}

    saved = {"step": 0}
    if os.environ["JOBWIRE_RESUMED"] == "true":
        saved = state(0)
        dcp.load(saved, checkpoint_id="/checkpoints/last")
        set_state_dict(model, optimizer, model_state_dict=saved["model"], optim_state_dict=saved["optimizer"])
    for step in range(saved["step"] + 1, 151):
        torch.manual_seed(step)
        optimizer.zero_grad()
        model(torch.randn(8, 32)).square().mean().backward()
        optimizer.step()
        if step % 10 == 0:
            dcp.save(state(step), checkpoint_id="/checkpoints/last")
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
  podFailurePolicy:
    rules:
    - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
  template:
    metadata:
      labels: {jobwire.io/job: auto}
      annotations:
        jobwire.io/framework: pytorch
        jobwire.io/configmaps: sharded:/code
        jobwire.io/max-restarts: "10"
        jobwire.io/checkpoint: s3://results/checkpoints
        jobwire.io/storage-secret: store
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: trainer:1
        command: [python, -u, /code/train.py]
