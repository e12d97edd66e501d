{{- define "jobwire.selector" -}}
app.kubernetes.io/name: jobwire
app.kubernetes.io/component: manager
{{- end }}

{{- define "jobwire.labels" -}}
app.kubernetes.io/name: jobwire
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "jobwire.metadata" -}}
name: jobwire
namespace: {{ .Release.Namespace }}
labels: {{- include "jobwire.labels" . | nindent 2 }}
{{- end }}

{{- define "jobwire.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "jobwire.account" -}}
system:serviceaccount:{{ .Release.Namespace }}:jobwire
{{- end }}

{{/* jobwire's own namespace is never served, so nothing can keep its pods from starting. */}}
{{- define "jobwire.namespaceSelector" -}}
matchExpressions:
- {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ .Release.Namespace | quote }}]}
{{- with .Values.namespaces }}
- {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
{{- end }}
{{- end }}

{{- define "jobwire.podSettings" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
nodeSelector: {{ merge (dict) .Values.nodeSelector (dict "kubernetes.io/os" "linux") | toJson }}
{{- with .Values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with .Values.pullSecrets }}
imagePullSecrets:
{{- range . }}
- name: {{ quote . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "jobwire.containerSettings" -}}
image: {{ include "jobwire.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* An expression that is true if any pod template of a workload has a key in its metadata. */}}
{{- define "jobwire.anyTemplate" }}
{{- range list "template" "jobTemplate.?spec.?template" "leaderWorkerTemplate.?leaderTemplate" "leaderWorkerTemplate.?workerTemplate" -}}
object.?spec.?{{ . }}.?metadata.?{{ $ }}.hasValue() || {{ end -}}
object.?spec.?replicatedJobs.orValue([]).exists(j, j.?template.?spec.?template.?metadata.?{{ . }}.hasValue())
{{- end }}
