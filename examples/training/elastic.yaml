# A sharded model that trains on three or four pods, whichever there are. Each step has the same 24 samples at any size.
apiVersion: v1
kind: ConfigMap
metadata: {name: elastic}
data:
  train.py: |
    import os, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
    from torch.distributed.fsdp import fully_shard

    dist.init_process_group("gloo")
    rank, size = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    model = fully_shard(torch.nn.Linear(24, 24).double(), mesh=dist.init_device_mesh("cpu", (size,)))
    optimizer = torch.optim.Adam(model.parameters())

    def state(step):
        weights, moments = get_state_dict(model, optimizer)
        return {"model": weights, "optimizer": moments, "step": step}

    saved = {"step": 0}
    if os.path.exists("/checkpoints/last/.metadata"):
        saved = state(0)
        dcp.load(saved, checkpoint_id="/checkpoints/last")
        set_state_dict(model, optimizer, model_state_dict=saved["model"], optim_state_dict=saved["optimizer"])
    for step in range(saved["step"] + 1, 201):
        batch = torch.randn(24, 24, dtype=torch.double, generator=torch.manual_seed(step))
        optimizer.zero_grad()
        model(batch[rank::size]).square().mean().backward()
        optimizer.step()
        if step % 10 == 0:
            dcp.save(state(step), checkpoint_id="/checkpoints/last")
    print("weights", sum(p.full_tensor().abs().sum().item() for p in model.parameters()))
    dist.destroy_process_group()
---
apiVersion: batch/v1
kind: Job
metadata: {name: elastic}
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 40
  podFailurePolicy:
    rules:
    - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
    - {action: FailJob, onExitCodes: {operator: In, values: [76]}}
  template:
    metadata:
      labels: {jobwire.io/job: auto}
      annotations:
        jobwire.io/framework: pytorch
        jobwire.io/configmaps: elastic:/code
        jobwire.io/max-restarts: "10"
        jobwire.io/size: "3-4"
        jobwire.io/checkpoint-volume: pvc://checkpoints
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: trainer:1
        command: [python, /code/train.py]
