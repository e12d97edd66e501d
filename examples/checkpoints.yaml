# Two members count to 30, and note each step in /checkpoints. Delete a pod, and the job goes on where it was.
apiVersion: batch/v1
kind: Job
metadata: {name: count}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  podFailurePolicy:
    rules:
    - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
    - {action: FailJob, onExitCodes: {operator: In, values: [76]}}
  template:
    metadata:
      labels: {jobwire.io/job: count}
      annotations:
        jobwire.io/max-restarts: "3"
        jobwire.io/checkpoint: s3://results/checkpoints/{job}/{run}
        jobwire.io/checkpoint-volume: per-pod
        jobwire.io/storage-secret: store
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command:
        - sh
        - -ec
        - |
          step=$(cat /checkpoints/step 2>/dev/null || echo 0)
          echo "rank $JOBWIRE_RANK starts at step $step"
          while [ $step -lt 30 ]; do
            sleep 2
            step=$((step + 1))
            echo "step $step"
            [ $JOBWIRE_RANK != 0 ] || echo $step >/checkpoints/step
          done
          echo "rank $JOBWIRE_RANK has reached step $step"
