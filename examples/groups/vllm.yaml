# vLLM across two nodes of 8 GPUs, on Ray. The tests render this, and have not run it: they have no GPU.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: vllm}
spec:
  replicas: 1
  leaderWorkerTemplate:
    size: 2
    leaderTemplate:
      metadata:
        labels: {jobwire.io/job: auto, jobwire.io/role: head}
        annotations:
          jobwire.io/scope: group
          jobwire.io/framework: ray
          jobwire.io/shm: 16Gi
          jobwire.io/ports: http=8000
          jobwire.io/pre: ray start --head
      spec:
        containers:
        - name: main
          image: vllm/vllm-openai
          command:
          - vllm
          - serve
          - Qwen/Qwen2.5-72B-Instruct
          - --distributed-executor-backend=ray
          - --tensor-parallel-size=8
          - --pipeline-parallel-size=$(JOBWIRE_SIZE)
          resources: {limits: {nvidia.com/gpu: 8}}
    workerTemplate:
      metadata:
        labels: {jobwire.io/job: auto}
        annotations:
          jobwire.io/scope: group
          jobwire.io/framework: ray
          jobwire.io/shm: 16Gi
      spec:
        containers:
        - name: main
          image: vllm/vllm-openai
          command: [ray, start, --address=$(RAY_ADDRESS), --block]
          resources: {limits: {nvidia.com/gpu: 8}}
