apiVersion: v1
data:
  key: c2VjcmV0Cg==
immutable: true
kind: Secret
metadata:
  annotations:
    status.jobwire.io/author: '{"workload":"6c148a79-5374-4b09-82e5-53adf73325c9","member":"worker-0"}'
    status.jobwire.io/format: "1"
    status.jobwire.io/sha256: 7c0cdeb0fff95ae760f58834e02ce12186abfe1624f70c6361ebe0721f59bc41
    status.jobwire.io/version: "1"
  creationTimestamp: "2026-12-31T14:18:25Z"
  labels:
    app.kubernetes.io/managed-by: jobwire
    jobwire.io/output: token
  name: token-v1
  namespace: test-jn4ml
  resourceVersion: "463"
  uid: a91b7eb7-2132-4aa9-a73f-d3eb8cdfc0db
type: Opaque
