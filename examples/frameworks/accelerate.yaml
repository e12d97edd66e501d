# A sum across 3 pods. "accelerate launch" needs no flags and no config file.
apiVersion: v1
kind: ConfigMap
metadata: {name: accelerate-code}
data:
  train.py: |
    import torch
    from accelerate import Accelerator

    accelerator = Accelerator()
    own = torch.tensor([accelerator.process_index + 1], device=accelerator.device)
    print(f"sum {accelerator.reduce(own, 'sum').item()} of {accelerator.num_processes} ranks")
    accelerator.end_training()
---
apiVersion: batch/v1
kind: Job
metadata: {name: accelerate}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    metadata:
      labels: {jobwire.io/job: accelerate}
      annotations:
        jobwire.io/framework: accelerate
        jobwire.io/configmaps: accelerate-code:/code
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: huggingface/accelerate:cpu-nightly
        command: [accelerate, launch, /code/train.py]
