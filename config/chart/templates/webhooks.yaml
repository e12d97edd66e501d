# The name sorts first, so that identity and mesh webhooks see what jobwire adds.
# The manager fills in each caBundle. Leaving it out here keeps an upgrade from wiping it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: 00-jobwire
  labels: {{- include "jobwire.labels" . | nindent 4 }}
webhooks:
- name: pods.jobwire.io
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  clientConfig:
    service: {namespace: {{ .Release.Namespace }}, name: jobwire, path: /pods}
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  namespaceSelector: {{- include "jobwire.namespaceSelector" . | nindent 4 }}
  objectSelector:
    matchExpressions:
    - {key: jobwire.io/job, operator: Exists}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: 00-jobwire
  labels: {{- include "jobwire.labels" . | nindent 4 }}
webhooks:
- name: workloads.jobwire.io
  admissionReviewVersions: [v1]
  sideEffects: None
  # It only says early what the pods' webhook would say later.
  failurePolicy: Ignore
  timeoutSeconds: 3
  clientConfig:
    service: {namespace: {{ .Release.Namespace }}, name: jobwire, path: /workloads}
  rules:
  - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE]}
  - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, replicasets, daemonsets], operations: [CREATE, UPDATE]}
  - {apiGroups: [""], apiVersions: [v1], resources: [replicationcontrollers], operations: [CREATE, UPDATE]}
  namespaceSelector: {{- include "jobwire.namespaceSelector" . | nindent 4 }}
  matchConditions:
  - name: labelled
    expression: >-
      object.?spec.?template.?metadata.?labels[?'jobwire.io/job'].hasValue() ||
      object.?spec.?jobTemplate.?spec.?template.?metadata.?labels[?'jobwire.io/job'].hasValue() ||
      object.?metadata.?labels[?'jobwire.io/job'].hasValue()
