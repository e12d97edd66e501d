# A pool of workers: the user's image, unchanged, with the platform's worker program in front of its command.
apiVersion: v1
kind: Secret
metadata: {name: pach-storage}
stringData: {bucket: edges}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: pach-worker
  labels: {jobwire.io/profile: "true"}
data:
  pod.yaml: |
    metadata:
      annotations:
        # busybox stands in for the platform's image, and its "env" for the worker program.
        jobwire.io/tools: pach=busybox:1.37=/bin
        jobwire.io/wrap: /tools/pach/env WORKER=staged
        jobwire.io/secrets: pach-storage:/pach-secrets
    spec:
      imagePullSecrets: [{name: pach-pull}]
      volumes:
      - {name: scratch, hostPath: {path: /var/tmp/pach-scratch, type: DirectoryOrCreate}}
      containers:
      - name: "*"
        env:
        - {name: PPS_POD_NAME, value: $(JOBWIRE_POD_NAME)}
        - {name: PPS_WORKER_IP, value: $(JOBWIRE_POD_IP)}
        volumeMounts: [{name: scratch, mountPath: /pfs}]
---
apiVersion: v1
kind: ReplicationController
metadata: {name: edge-detect}
spec:
  replicas: 2
  template:
    metadata:
      labels: {jobwire.io/job: Edge_Detect}
      annotations: {jobwire.io/profile: pach-worker}
    spec:
      containers:
      - name: main
        image: busybox:1.37
        command:
        - sh
        - -ec
        - |
          touch /pfs/seen
          echo "worker=$WORKER pod=$PPS_POD_NAME ip=$PPS_WORKER_IP bucket=$(cat /pach-secrets/bucket) size=$JOBWIRE_SIZE"
          trap 'exit 0' TERM; sleep inf & wait
