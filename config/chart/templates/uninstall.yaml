{{- define "jobwire.hook" }}
  name: jobwire-uninstall
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}
# Once the webhook and the controller have gone, nobody would lift the gates that are left.
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace }}
  {{- include "jobwire.hook" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "jobwire.hook" . }}
rules:
# Find the held pods, mark them as failed, and lift their gates.
- {apiGroups: [""], resources: [pods], verbs: [list, patch]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
{{- range .Values.namespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if . }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  {{- include "jobwire.hook" $ }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jobwire-uninstall}
subjects:
- {kind: ServiceAccount, name: jobwire-uninstall, namespace: {{ $.Release.Namespace }}}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ .Release.Namespace }}
  {{- include "jobwire.hook" . }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 3
  template:
    spec:
      serviceAccountName: jobwire-uninstall
      restartPolicy: Never
      {{- include "jobwire.podSettings" . | nindent 6 }}
      containers:
      - name: uninstall
        {{- include "jobwire.containerSettings" . | nindent 8 }}
        args: [uninstall{{ with .Values.namespaces }}, "--namespaces={{ join "," . }}"{{ end }}]
