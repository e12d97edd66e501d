# Reads a pin of the job "base", which goes on training meanwhile.
apiVersion: batch/v1
kind: Job
metadata: {name: evaluate}
spec:
  template:
    metadata:
      labels: {jobwire.io/job: evaluate}
      annotations:
        jobwire.io/inputs: model=s3://results/experiments/base#pin=warm
        jobwire.io/storage-secret: store
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sh, -ec, 'echo "evaluating step $(cat /inputs/model/step)"']
