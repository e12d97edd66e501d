# A CronJob makes a new token every night and keeps three. The Job is held until there is one, and gets the newest.
apiVersion: batch/v1
kind: CronJob
metadata: {name: rotate}
spec:
  schedule: 0 3 * * *
  jobTemplate:
    spec:
      template:
        metadata:
          labels: {jobwire.io/job: auto}
          annotations:
            jobwire.io/output: secret://api-token?keep=3
        spec:
          restartPolicy: Never
          containers:
          - name: main
            image: busybox:1.37
            command: [sh, -ec, 'head -c 16 /dev/urandom | md5sum | head -c 32 >/outputs/token']
---
apiVersion: batch/v1
kind: Job
metadata: {name: consume}
spec:
  template:
    metadata:
      labels: {jobwire.io/job: auto}
      annotations:
        jobwire.io/secret-env: TOKEN=api-token/token
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sh, -ec, 'printf %s "$TOKEN" | sha256sum']
