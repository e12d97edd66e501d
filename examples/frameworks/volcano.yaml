# A script that knows only Volcano's variables and files: the master adds up a number from each worker.
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-code}
data:
  master.sh: |
    total=0
    for host in $(cat /etc/volcano/data_worker.host); do
      until value=$(nc "$host" 7000 </dev/null); do sleep 1; done
      total=$((total + value))
    done
    echo "sum $total of $VC_DATA_WORKER_NUM ranks, for $VC_MASTER_HOSTS"
  worker.sh: |
    echo $((VC_TASK_INDEX + 1)) | nc -l -p 7000
---
apiVersion: batch/v1
kind: Job
metadata: {name: volcano-master}
spec:
  completionMode: Indexed
  completions: 1
  parallelism: 1
  template:
    metadata:
      labels: {jobwire.io/job: volcano, jobwire.io/role: master}
      annotations:
        jobwire.io/framework: volcano
        jobwire.io/roles: master,data-worker
        jobwire.io/wait: peers
        jobwire.io/configmaps: volcano-code:/code
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sh, /code/master.sh]
---
apiVersion: batch/v1
kind: Job
metadata: {name: volcano-data-worker}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    metadata:
      labels: {jobwire.io/job: volcano, jobwire.io/role: data-worker}
      annotations:
        jobwire.io/framework: volcano
        jobwire.io/roles: master,data-worker
        jobwire.io/wait: peers
        jobwire.io/configmaps: volcano-code:/code
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sh, /code/worker.sh]
