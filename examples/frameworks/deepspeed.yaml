# A sum across 3 pods, with no ssh. It needs a DeepSpeed that has --no_ssh. The tests run it with a stand-in for that.
apiVersion: v1
kind: ConfigMap
metadata: {name: deepspeed-code}
data:
  train.py: |
    import deepspeed
    import torch

    deepspeed.init_distributed()
    total = torch.tensor([deepspeed.comm.get_rank() + 1], device=deepspeed.get_accelerator().current_device_name())
    deepspeed.comm.all_reduce(total)
    print(f"sum {total.item()} of {deepspeed.comm.get_world_size()} ranks")
---
apiVersion: batch/v1
kind: Job
metadata: {name: deepspeed}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    metadata:
      labels: {jobwire.io/job: deepspeed}
      annotations:
        jobwire.io/framework: deepspeed
        jobwire.io/configmaps: deepspeed-code:/code
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: trainer:1
        command: [deepspeed, /code/train.py]
