apiVersion: v1
kind: Pod
metadata:
  name: first
  namespace: default
  labels: {jobwire.io/job: train}
  annotations:
    jobwire.io/roles: launcher=1,worker=1
    jobwire.io/framework: mpi
    jobwire.io/secrets: hub-token
    jobwire.io/inputs: data=gs://sets/images
    jobwire.io/output: s3://models
    jobwire.io/storage-secret: store
    jobwire.io/ports: http=8000
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: trainer
    resources:
      limits: {cpu: "4", memory: 8Gi, example.com/gpu: "2"}
