# A sharded model, saved with PyTorch's distributed checkpoints. At the end rank 0 joins all ranks' shards into one file, so the folder must be shared.
apiVersion: v1
kind: ConfigMap
metadata: {name: consolidated}
data:
  train.py: |
    import glob, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
    from safetensors.torch import load_file
    from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
    from torch.distributed.fsdp import fully_shard

    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model = fully_shard(torch.nn.Linear(32, 32), mesh=dist.init_device_mesh("cpu", (dist.get_world_size(),)))
    optimizer = torch.optim.Adam(model.parameters())
    loader = torch.utils.data.DataLoader(torch.randn(80, 32), batch_size=8, shuffle=True)

    def state(epoch):
        weights, moments = get_state_dict(model, optimizer)
        return {"model": weights, "optimizer": moments, "epoch": epoch}

    saved = {"epoch": 0}
    if saves := sorted(glob.glob("/checkpoints/epoch-*")):
        saved = state(0)
        dcp.load(saved, checkpoint_id=saves[-1])
        set_state_dict(model, optimizer, model_state_dict=saved["model"], optim_state_dict=saved["optimizer"])
    for epoch in range(saved["epoch"] + 1, 11):
        torch.manual_seed(epoch)
        for batch in loader:
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
        dcp.save(state(epoch), checkpoint_id=f"/checkpoints/epoch-{epoch:03}")

    weights = state(0)["model"]
    dcp.save(weights, storage_writer=dcp.HuggingFaceStorageWriter(
        "/checkpoints/final", fqn_to_index_mapping=dict.fromkeys(weights, 1), save_distributed=True, enable_consolidation=True))
    if dist.get_rank() == 0:
        joined = load_file("/checkpoints/final/model-00001-of-00001.safetensors")
        print("weights", sum(t.double().abs().sum().item() for t in joined.values()), "of", sum(t.numel() for t in joined.values()))
    dist.destroy_process_group()
---
apiVersion: batch/v1
kind: Job
metadata: {name: consolidated}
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
        jobwire.io/configmaps: consolidated:/code
        jobwire.io/shm: 256Mi
        jobwire.io/max-restarts: "10"
        jobwire.io/checkpoint-volume: pvc://checkpoints
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: trainer:1
        command: [torchrun, /code/train.py]
