# A driver and two Jobs of two workers, as one job of five. Rank 3 fails at first, and all start again in their pods.
apiVersion: v1
kind: ConfigMap
metadata: {name: train-code}
data:
  train.py: |
    import os
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    if dist.get_rank() == 3 and os.environ["JOBWIRE_ATTEMPT"] == "0":
        raise SystemExit(1)
    total = torch.tensor([dist.get_rank() + 1])
    dist.all_reduce(total)
    with open("/outputs/sum", "w") as file:
        print(f"{total.item()} on rank {dist.get_rank()} of {dist.get_world_size()}", file=file)
    dist.destroy_process_group()
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: train}
spec:
  replicatedJobs:
  - name: driver
    template:
      spec:
        template: &member
          metadata:
            labels: {jobwire.io/job: auto}
            annotations:
              jobwire.io/scope: group
              jobwire.io/framework: pytorch
              jobwire.io/configmaps: train-code:/code
              jobwire.io/max-restarts: "3"
              jobwire.io/output: s3://results
              jobwire.io/storage-secret: store
          spec:
            containers:
            - {name: main, image: pytorch/pytorch, command: [torchrun, /code/train.py]}
  - name: worker
    replicas: 2
    template:
      spec:
        completions: 2
        parallelism: 2
        template: *member
