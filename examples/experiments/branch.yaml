# Three members start from a pin of the job "base", and go their own way.
apiVersion: batch/v1
kind: Job
metadata: {name: branch}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimit: 9
  podFailurePolicy:
    rules:
    - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
    - {action: FailJob, onExitCodes: {operator: In, values: [76]}}
  template:
    metadata:
      labels: {jobwire.io/job: branch}
      annotations:
        jobwire.io/max-restarts: "3"
        jobwire.io/checkpoint: s3://results/experiments/{job}
        jobwire.io/checkpoint-volume: per-pod
        jobwire.io/checkpoint-from: s3://results/experiments/base#pin=warm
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
