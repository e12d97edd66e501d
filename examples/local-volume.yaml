# A claim on a folder of the node, to serve as a shared volume on a cluster of one machine.
apiVersion: v1
kind: PersistentVolume
metadata: {name: jobwire-example}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  storageClassName: jobwire-example
  hostPath: {path: /var/tmp/jobwire-example, type: DirectoryOrCreate}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: checkpoints}
spec:
  accessModes: [ReadWriteMany]
  storageClassName: jobwire-example
  resources: {requests: {storage: 1Gi}}
