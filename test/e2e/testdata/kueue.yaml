apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
health: {healthProbeBindAddress: ":8081"}
webhook: {port: 9443}
leaderElection: {leaderElect: false}
waitForPodsReady: {timeout: 3m, blockAdmission: true}
managedJobsNamespaceSelector: {matchLabels: {kueue: "true"}}
integrations:
  frameworks: [batch/job, jobset.x-k8s.io/jobset, pod]
