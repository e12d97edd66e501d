# Two roles, with Volcano's variables and host files in init containers too. Scale either, and the files follow.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: lm-ps}
spec:
  serviceName: lm
  podManagementPolicy: Parallel
  replicas: 1
  selector:
    matchLabels: {jobwire.io/job: lm, jobwire.io/role: ps}
  template:
    metadata:
      labels: {jobwire.io/job: lm, jobwire.io/role: ps}
      annotations:
        jobwire.io/framework: volcano
        jobwire.io/roles: ps,worker
    spec:
      initContainers:
      - name: prepare
        image: busybox:1.37
        command: [sh, -ec, 'echo "task=$VK_TASK_INDEX workers=$VC_WORKER_HOSTS ps=$(cat /etc/volcano/ps.host)"']
      containers:
      - name: main
        image: busybox:1.37
        command: [sh, -ec, "trap 'exit 0' TERM; sleep inf & wait"]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: lm-worker}
spec:
  serviceName: lm
  podManagementPolicy: Parallel
  replicas: 2
  selector:
    matchLabels: {jobwire.io/job: lm, jobwire.io/role: worker}
  template:
    metadata:
      labels: {jobwire.io/job: lm, jobwire.io/role: worker}
      annotations:
        jobwire.io/framework: volcano
        jobwire.io/roles: ps,worker
    spec:
      initContainers:
      - name: prepare
        image: busybox:1.37
        command: [sh, -ec, 'echo "task=$VK_TASK_INDEX workers=$VC_WORKER_HOSTS ps=$(cat /etc/volcano/ps.host)"']
      containers:
      - name: main
        image: busybox:1.37
        command: [sh, -ec, "trap 'exit 0' TERM; sleep inf & wait"]
