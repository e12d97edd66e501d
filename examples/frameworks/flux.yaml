# Three pods as one Flux instance. The command runs once, on rank 0. The image has flux on its PATH.
apiVersion: batch/v1
kind: Job
metadata: {name: flux}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    metadata:
      labels: {jobwire.io/job: auto}
      annotations: {jobwire.io/framework: flux}
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: your-flux-image
        command: [flux, run, -N3, hostname]
