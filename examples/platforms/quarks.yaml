# An errand whose two containers each leave a versioned Secret, and a consumer that is held until both exist.
#
# A Quarks errand needs: each field of the JSON object in its output.json as a key of a Secret, and no token in its own containers.
# Tested: all of that, with errands that are shell commands. The Quarks operator has not been run.
apiVersion: batch/v1
kind: Job
metadata: {name: deploy}
spec:
  template:
    metadata:
      labels: {jobwire.io/job: auto}
      annotations:
        jobwire.io/secrets: errand-certs, errand-manifest
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [cat, /secrets/errand-certs/tokens, /secrets/errand-manifest/by]
---
apiVersion: batch/v1
kind: Job
metadata: {name: errand}
spec:
  template:
    metadata:
      labels: {jobwire.io/job: auto}
      annotations:
        jobwire.io/output: secret://errand-{container}?from=output.json
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
      - name: certs
        image: busybox:1.37
        command: [sh, -ec, 'echo "{\"tokens\": \"$(find /var/run /run /.jobwire -name token 2>/dev/null | wc -l) seen by \"}" >/outputs/output.json']
      - name: manifest
        image: busybox:1.37
        command: [sh, -ec, 'echo "{\"by\": \"$JOBWIRE_POD_NAME\"}" >/outputs/output.json']
