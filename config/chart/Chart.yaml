apiVersion: v2
name: jobwire
description: One label turns the pods of any workload into a job, with peers, ranks, secrets and saved outputs.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
