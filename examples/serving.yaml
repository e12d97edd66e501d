# One server in three pods. The Service "server-worker" reaches rank 0 alone, and each pod has 256 MiB in /dev/shm.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: server}
spec:
  replicas: 3
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: server}}
  template:
    metadata:
      labels: {app: server, jobwire.io/job: auto}
      annotations:
        jobwire.io/ports: http=8000
        jobwire.io/ports-on: leader
        jobwire.io/shm: 256Mi
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: main
        image: busybox:1.37
        command: [sh, -c, 'cd /dev/shm; echo rank $JOBWIRE_RANK >index.html; httpd -f -p 8000']
