# Two replicas of a leader and two workers. Each replica is a job of its own.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: serve}
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 3
    workerTemplate:
      metadata:
        labels: {jobwire.io/job: auto}
        annotations:
          jobwire.io/scope: group
          jobwire.io/wait: peers
      spec:
        terminationGracePeriodSeconds: 1
        containers:
        - name: main
          image: busybox:1.37
          command:
          - sh
          - -c
          - |
            echo "rank $JOBWIRE_RANK of $JOBWIRE_SIZE, led by ${JOBWIRE_LEADER%%.*}"
            sleep 86400
