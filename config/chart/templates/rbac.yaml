{{- define "jobwire.subjects" }}
subjects:
- {kind: ServiceAccount, name: jobwire, namespace: {{ .Release.Namespace }}}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "jobwire.metadata" . | nindent 2 }}
---
# What the manager may do in the namespaces that it serves. policies.yaml narrows each write.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobwire-jobs
  labels: {{- include "jobwire.labels" . | nindent 4 }}
rules:
# Give members their ranks and signals, and lift their gates.
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch]}
{{- if .Values.rbac.removeLostPods }}
# Fail and delete a pod whose node is lost, or that an upgrade has outdated, so that its owner replaces it.
- {apiGroups: [""], resources: [pods], verbs: [delete]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
# Move or replace no pod that a budget protects.
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
{{- end }}
# Keep each job's objects, read profiles, and see whether a ConfigMap exists. Changing an owner needs delete.
- {apiGroups: [""], resources: [configmaps, services], verbs: [get, list, watch, create, update, delete]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch, create, update, delete]}
{{- if .Values.rbac.secrets }}
# Store secret:// outputs and jobs' keys, and see whether a Secret exists. Each is read by name, and none is listed.
- {apiGroups: [""], resources: [secrets], verbs: [get, create, update, delete]}
{{- end }}
# Learn each workload's size, and whether it has finished.
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [deployments, statefulsets, replicasets, daemonsets], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [replicationcontrollers], verbs: [get, list, watch]}
# Learn a group's roles and sizes. These kinds need not exist.
- {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get]}
- {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get]}
# Open a barrier only once DNS has the names.
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
# Size sidecars so that the namespace admits them.
- {apiGroups: [""], resources: [limitranges], verbs: [list, watch]}
# Say what a pod waits for.
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
{{- range .Values.namespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if . }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: jobwire-jobs
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "jobwire.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jobwire-jobs}
{{- include "jobwire.subjects" $ }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobwire
  labels: {{- include "jobwire.labels" . | nindent 4 }}
rules:
# Publish the CA and the secret paths in jobwire's own two configurations.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [00-jobwire]
  verbs: [get, list, watch, update]
# Learn which pod is sending an output or a report.
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
{{- if .Values.rbac.removeLostPods }}
# See whether Kubernetes has lost a node too.
- {apiGroups: [""], resources: [nodes], verbs: [get]}
{{- end }}
{{- if and .Values.rbac.moveMembers .Values.rbac.removeLostPods }}
# See a mark of removal at once, and find out whether another node could take a pod.
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobwire
  labels: {{- include "jobwire.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jobwire}
{{- include "jobwire.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "jobwire.metadata" . | nindent 2 }}
rules:
# Share the serving certificate. RBAC cannot limit create to a name.
- {apiGroups: [""], resources: [secrets], resourceNames: [jobwire-tls], verbs: [get, list, watch]}
{{- if not .Values.certificates.certManager.enabled }}
- {apiGroups: [""], resources: [secrets], resourceNames: [jobwire-tls], verbs: [update]}
- {apiGroups: [""], resources: [secrets], verbs: [create]}
{{- end }}
# Read cluster/ profiles, and report their faults.
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
# Elect the replica that runs the controller.
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [jobwire], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "jobwire.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: jobwire}
{{- include "jobwire.subjects" . }}
{{- if and .Values.rbac.moveMembers .Values.rbac.removeLostPods .Values.namespaces }}
---
# Kubernetes keeps the Events of nodes in this namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: jobwire-node-events
  namespace: default
  labels: {{- include "jobwire.labels" . | nindent 4 }}
rules:
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jobwire-node-events
  namespace: default
  labels: {{- include "jobwire.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: jobwire-node-events}
{{- include "jobwire.subjects" . }}
{{- end }}
