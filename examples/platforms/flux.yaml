# A cluster whose launcher comes from a tools image. It needs a claim named flux-data.
apiVersion: v1
kind: Secret
metadata: {name: flux-user}
stringData: {token: s3cret}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: flux
  labels: {jobwire.io/profile: "true"}
data:
  pod.yaml: |
    metadata:
      annotations:
        # busybox stands in for the image with the view, and its "env" for "flux start".
        jobwire.io/tools: flux=busybox:1.37=/bin
        jobwire.io/wait: peers
    spec:
      volumes:
      - {name: data, persistentVolumeClaim: {claimName: flux-data}}
      containers:
      - name: "*"
        volumeMounts: [{name: data, mountPath: /data}]
      - name: main
        securityContext:
          capabilities: {add: [SYS_PTRACE]}
        lifecycle:
          postStart: {exec: {command: [touch, /tmp/started]}}
          preStop: {exec: {command: [touch, /data/stopped]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: flux}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels: {jobwire.io/job: flux}
      annotations:
        jobwire.io/profile: flux
        jobwire.io/secret-env: FLUX_TOKEN=flux-user/token
        jobwire.io/wrap.main: /tools/flux/env FLUX_BROKER=$(JOBWIRE_RANK)/$(JOBWIRE_SIZE)
        jobwire.io/pre.monitor: echo before
        jobwire.io/post.monitor: sh -c 'echo "after $JOBWIRE_EXIT_CODE"'
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        resources:
          limits: {cpu: 100m, memory: 128Mi}
        command:
        - sh
        - -ec
        - |
          until [ -e /tmp/started ]; do sleep 1; done
          touch "/data/rank-$JOBWIRE_RANK"
          ptrace=$((0x$(awk '/CapEff/ { print $2 }' /proc/self/status) >> 19 & 1))
          echo "broker=$FLUX_BROKER token=$FLUX_TOKEN path=${PATH%%:*} ptrace=$ptrace"
      - name: monitor
        image: busybox:1.37
        resources:
          limits: {cpu: 100m, memory: 128Mi}
        command: [sh, -c, 'echo "broker=${FLUX_BROKER:-none}"']
