# The name sorts first, so that identity and mesh webhooks see what jobwire adds.
# The annotation keeps AKS from rewriting the selectors, which leave out kube-system as it is.
# The manager fills in each caBundle, and a secret path where there is none. Leaving them out here keeps an upgrade from wiping them.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: 00-jobwire
  labels: {{- include "jobwire.labels" . | nindent 4 }}
  annotations: {admissions.enforcer/disabled: "true"}
webhooks:
# This shows the next one that the caller is the API server, for pods whose patch depends on their namespace's objects.
- name: passes.jobwire.io
  admissionReviewVersions: [v1]
  sideEffects: None
  # Under Fail, an error would show the path to users.
  failurePolicy: Ignore
  timeoutSeconds: 5
  clientConfig:
    service: {namespace: {{ .Release.Namespace }}, name: jobwire}
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  namespaceSelector: {{- include "jobwire.namespaceSelector" . | nindent 4 }}
  objectSelector:
    matchExpressions:
    - {key: jobwire.io/job, operator: Exists}
  matchConditions:
  - name: profile-or-sidecar
    expression: >-
      has(object.metadata.annotations) &&
      ['jobwire.io/profile', 'jobwire.io/output', 'jobwire.io/inputs', 'jobwire.io/checkpoint'].exists(key, key in object.metadata.annotations)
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
  annotations: {admissions.enforcer/disabled: "true"}
webhooks:
# The first takes the workloads that name no profile. The second takes the rest, at a secret path.
{{- range $name, $profiled := dict "workloads" false "workloads-with-profiles" true }}
- name: {{ $name }}.jobwire.io
  admissionReviewVersions: [v1]
  sideEffects: None
  # It only says early what the pods' webhook would say later.
  failurePolicy: Ignore
  timeoutSeconds: 3
  clientConfig:
    service: {namespace: {{ $.Release.Namespace }}, name: jobwire{{ if not $profiled }}, path: /workloads{{ end }}}
  rules:
  - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE]}
  - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, replicasets, daemonsets], operations: [CREATE, UPDATE]}
  - {apiGroups: [""], apiVersions: [v1], resources: [replicationcontrollers], operations: [CREATE, UPDATE]}
  - {apiGroups: [jobset.x-k8s.io], apiVersions: [v1alpha2], resources: [jobsets], operations: [CREATE, UPDATE]}
  - {apiGroups: [leaderworkerset.x-k8s.io], apiVersions: [v1], resources: [leaderworkersets], operations: [CREATE, UPDATE]}
  namespaceSelector: {{- include "jobwire.namespaceSelector" $ | nindent 4 }}
  matchConditions:
  - name: labelled
    expression: >-
      object.?metadata.?labels[?'jobwire.io/job'].hasValue() ||
      {{ include "jobwire.anyTemplate" "labels[?'jobwire.io/job']" }}
  - name: profiled
    expression: >-
      {{ $profiled }} == ({{ include "jobwire.anyTemplate" "annotations[?'jobwire.io/profile']" }})
{{- end }}
