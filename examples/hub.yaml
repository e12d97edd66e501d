# A model's weights and configuration from the Hugging Face Hub, without its other files. The Secret "hub" has HF_TOKEN.
apiVersion: batch/v1
kind: Job
metadata: {name: evaluate}
spec:
  template:
    metadata:
      labels: {jobwire.io/job: auto}
      annotations:
        jobwire.io/inputs: model=hf://team/model#include=*.safetensors,*.json
        jobwire.io/storage-secret: hub
    spec:
      restartPolicy: Never
      containers:
      - {name: main, image: "busybox:1.37", command: [ls, /inputs/model]}
