# Two members stand in for ten minutes of training, and save each step.
apiVersion: batch/v1
kind: Job
metadata: {name: base}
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
      labels: {jobwire.io/job: base}
      annotations:
        jobwire.io/max-restarts: "3"
        jobwire.io/checkpoint: s3://results/experiments/{job}?keep=50&every=1h
        jobwire.io/checkpoint-volume: per-pod
        jobwire.io/checkpoint-when: marker:DONE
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
          echo "rank $JOBWIRE_RANK of $JOBWIRE_SIZE starts at step $step in run $JOBWIRE_RUN"
          while [ $step -lt 200 ]; do
            sleep 3
            step=$((step + 1))
            [ $JOBWIRE_RANK != 0 ] || { echo $step >/checkpoints/step; touch /checkpoints/DONE; }
          done
