# Three pods find each other, read a secret, and leave a result in the Secret hello-result.
apiVersion: v1
kind: Secret
metadata: {name: greeting}
stringData: {word: hello}
---
apiVersion: batch/v1
kind: Job
metadata: {name: hello}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    metadata:
      labels: {jobwire.io/job: hello}
      annotations:
        jobwire.io/wait: peers
        jobwire.io/secrets: greeting
        jobwire.io/output: secret://hello-result
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command:
        - sh
        - -ec
        - |
          line="$(cat /secrets/greeting/word) from rank $JOBWIRE_RANK of $JOBWIRE_SIZE at $(hostname)"
          echo "$line"
          if [ "$JOBWIRE_RANK" != 0 ]; then echo "$line" | nc -l -p 7000; exit; fi
          echo "$line" >/outputs/result.txt
          for peer in $(tail -n +2 /etc/jobwire/hosts); do
            until nc "$peer" 7000 </dev/null >>/outputs/result.txt 2>/dev/null; do sleep 1; done
          done
