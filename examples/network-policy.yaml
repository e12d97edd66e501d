# What jobwire needs in a namespace that denies all other traffic. Each job's own policy lets its members' connections in.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: jobwire-egress}
spec:
  podSelector:
    matchExpressions: [{key: jobwire.io/id, operator: Exists}]
  policyTypes: [Egress]
  egress:
  # MPI's launcher, restarts and checkpoints.
  - to:
    - podSelector:
        matchExpressions: [{key: jobwire.io/id, operator: Exists}]
    ports: [{port: 2022, endPort: 2024}]
  # The manager. Its Service has port 443, and a policy sees the pod's.
  - to:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: jobwire-system}
    ports: [{port: 9443}]
