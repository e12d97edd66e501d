# A pool of workers: the user's image, unchanged, with the platform's worker program in front of its command.
#
# The worker of Pachyderm 1.4 needs: the PPS_ variables below, the addresses of etcd and pachd, /var/pachyderm_worker, a root in which it can make
# /pfs as a link, and calls to port 30652 from pachd, in the namespace pachyderm. That is read from its source.
# Tested: that it gets those, with busybox in its place. Pachyderm itself has not been run.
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
        jobwire.io/ports: grpc=30652
        jobwire.io/ports-from: pachyderm
    spec:
      imagePullSecrets: [{name: pach-pull}]
      volumes:
      - {name: scratch, hostPath: {path: /var/pachyderm_worker, type: DirectoryOrCreate}}
      containers:
      - name: "*"
        env:
        - {name: PPS_POD_NAME, value: $(JOBWIRE_POD_NAME)}
        - {name: PPS_WORKER_IP, value: $(JOBWIRE_POD_IP)}
        - {name: PPS_PIPELINE_NAME, valueFrom: {fieldRef: {fieldPath: "metadata.labels['jobwire.io/job']"}}}
        - {name: PPS_ETCD_PREFIX, value: pachyderm_pps}
        - {name: ETCD_PORT_2379_TCP_ADDR, value: etcd.pachyderm}
        - {name: PACHD_PORT_650_TCP_ADDR, value: pachd.pachyderm}
        volumeMounts: [{name: scratch, mountPath: /var/pachyderm_worker}]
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
          mkdir -p /var/pachyderm_worker/$PPS_POD_NAME && ln -s /var/pachyderm_worker/$PPS_POD_NAME /pfs && touch /pfs/seen
          echo "worker=$WORKER pipeline=$PPS_ETCD_PREFIX/$PPS_PIPELINE_NAME pod=$PPS_POD_NAME ip=$PPS_WORKER_IP bucket=$(cat /pach-secrets/bucket) size=$JOBWIRE_SIZE"
          trap 'exit 0' TERM; sleep inf & wait
