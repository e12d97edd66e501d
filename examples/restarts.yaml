# Three members, of which one fails at first. All start again together, in the same pods.
apiVersion: batch/v1
kind: Job
metadata: {name: restarts}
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
      labels: {jobwire.io/job: restarts}
      annotations:
        jobwire.io/max-restarts: "3"
        jobwire.io/stall-timeout: 10m
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command:
        - sh
        - -c
        - |
          [ $JOBWIRE_RANK.$JOBWIRE_ATTEMPT != 1.0 ] || exit 1
          sleep 1; echo rank $JOBWIRE_RANK has finished in attempt $JOBWIRE_ATTEMPT
