# An all-reduce across 3 pods. torchrun needs no flags.
apiVersion: v1
kind: ConfigMap
metadata: {name: pytorch-code}
data:
  train.py: |
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    total = torch.tensor([dist.get_rank() + 1])
    dist.all_reduce(total)
    print(f"sum {total.item()} of {dist.get_world_size()} ranks")
    dist.destroy_process_group()
---
apiVersion: batch/v1
kind: Job
metadata: {name: pytorch}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    metadata:
      labels: {jobwire.io/job: pytorch}
      annotations:
        jobwire.io/framework: pytorch
        jobwire.io/configmaps: pytorch-code:/code
    spec:
      restartPolicy: Never
      containers:
      - {name: main, image: pytorch/pytorch, command: [torchrun, /code/train.py]}
