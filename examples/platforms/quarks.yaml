# An errand whose two containers each leave a versioned Secret, and a consumer that is held until both exist.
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
        command: [cat, /secrets/errand-certs/ca.pem, /secrets/errand-manifest/manifest.json]
---
apiVersion: batch/v1
kind: Job
metadata: {name: errand}
spec:
  template:
    metadata:
      labels: {jobwire.io/job: auto}
      annotations:
        jobwire.io/output: secret://errand-{container}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
      - name: certs
        image: busybox:1.37
        command: [sh, -ec, 'echo "tokens seen: $(find /var/run /run /.jobwire -name token 2>/dev/null | wc -l)" >/outputs/ca.pem']
      - name: manifest
        image: busybox:1.37
        command: [sh, -ec, 'echo "{\"by\": \"$JOBWIRE_POD_NAME\"}" >/outputs/manifest.json']
