# A released chart names its images by digest. In the source they have names that cannot be pulled, for images that you load yourself.
image:
  repository: jobwire.invalid/manager
  # Empty means the chart's version.
  tag: ""
  pullPolicy: IfNotPresent
# Names of Secrets in jobwire's namespace.
pullSecrets: []

# The containers that jobwire adds to pods.
agent:
  image:
    repository: jobwire.invalid/agent
    tag: ""
    pullPolicy: IfNotPresent
  # Names of Secrets, which must exist in each pod's namespace.
  pullSecrets: []
  # Mounts the image as a volume, in place of an init container that copies from it. That needs containerd 2.1,
  # and Kubernetes 1.35, or 1.33 with the gate ImageVolume.
  imageVolume: false
  # The request of each sidecar, and its limit where the pod's own containers have one. A pod may set jobwire.io/agent-resources.
  resources:
    cpu: 250m
    memory: 128Mi

clusterDomain: cluster.local
# The default of jobwire.io/network-policy: members or none.
networkPolicy: members
# The namespaces to serve. Empty means all but kube-system and jobwire's own.
namespaces: []

rbac:
  # Without rights over Secrets, secret://, mpi, flux, max-restarts and shared checkpoints are refused, and no pod is held for a missing Secret.
  secrets: true
  # The rights to read nodes, to list disruption budgets, and to delete a pod with jobwire.io/max-restarts that is lost or that an upgrade has outdated.
  removeLostPods: true
  # The right to remove its Job's finalizer from a disrupted pod with jobwire.io/max-restarts, so that no back-off delays its replacement.
  skipBackoff: true
  # For jobwire.io/move-after: the rights to watch nodes, and to add to a gated pod's node affinity. It needs removeLostPods.
  moveMembers: true
  # The ValidatingAdmissionPolicies that confine the manager and protect its state on pods.
  policies: true

# What marks a node for removal. Members with jobwire.io/move-after leave such a node at once.
nodeRemoval:
  taints:
  - aws-node-termination-handler/spot-itn
  - aws-node-termination-handler/asg-lifecycle-termination
  - aws-node-termination-handler/scheduled-maintenance
  - cloud.google.com/impending-node-termination
  - karpenter.sh/disrupted
  - ToBeDeletedByClusterAutoscaler
  conditions:
  - VMEventScheduled

# The keys of the labels of nodes of which an autoscaler can add more. Members leave such a node when it is blamed, although no other is free.
autoscaledNodeLabels:
- karpenter.sh/nodepool

certificates:
  lifetime: 2160h
  caLifetime: 43800h
  certManager:
    enabled: false
    # Your own issuer, which must supply ca.crt. Empty makes a self-signed CA.
    issuerRef: {}

metrics:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap with the label grafana_dashboard, which Grafana's sidecar looks for.
  dashboard: false
  # For the operator's selectors.
  labels: {}

replicas: 2
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 1Gi}
nodeSelector: {}
tolerations: []
priorityClassName: ""
