# A Flux instance whose programs come from a tools image, as the Flux Operator's do. It needs a claim named flux-data.
#
# Flux's broker needs: one configuration with every host, a list of resources, and a certificate that only its user can read.
# Tested: what the broker is given, with a script in its place. docs/frameworks.md says what was run with real Flux.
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
        jobwire.io/tools: flux=your-flux-view=/opt/view
        jobwire.io/framework: flux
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
          touch /data/result
          ptrace=$((0x$(awk '/CapEff/ { print $2 }' /proc/self/status) >> 19 & 1))
          echo "token=$FLUX_TOKEN path=${PATH%%:*} ptrace=$ptrace"
      - name: monitor
        image: busybox:1.37
        resources:
          limits: {cpu: 100m, memory: 128Mi}
        command: [echo, watching]
