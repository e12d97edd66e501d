{{- define "jobwire.monitoringMetadata" }}
metadata:
  name: jobwire
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (dict) .Values.metrics.labels (include "jobwire.labels" . | fromYaml) | toJson }}
{{- end }}
{{- if .Values.metrics.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{- include "jobwire.monitoringMetadata" . }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: jobwire}
  endpoints:
  - port: metrics
{{- end }}
{{- if .Values.metrics.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{- include "jobwire.monitoringMetadata" . }}
spec:
  groups:
  - name: jobwire
    rules:
    - alert: JobwireDown
      expr: absent(jobwire_certificate_expiry_timestamp_seconds > 0)
      for: 5m
      labels: {severity: critical}
      annotations: {summary: "No replica of jobwire is serving, so no labelled pod can be created."}
    - alert: JobwireCertificateExpiring
      expr: min(jobwire_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
      for: 1h
      labels: {severity: warning}
      annotations: {summary: "jobwire's certificate expires within a week and has not been renewed."}
    - alert: JobwirePodsHeld
      expr: sum by (reason) (jobwire_held_pods) > 0
      for: 30m
      labels: {severity: warning}
      annotations: {summary: "Pods have been waiting for half an hour. Run: jobwire status -A"}
    - alert: JobwireCheckpointOld
      expr: max by (job_namespace, job_name) (jobwire_checkpoint_age_seconds) > 2 * 3600
      labels: {severity: warning}
      annotations: {summary: "A running job has saved no checkpoint for two hours. Run: jobwire status -A"}
    - alert: JobwireSavesFailing
      expr: sum(increase(jobwire_saves_total{result="failed"}[15m])) > 0
      labels: {severity: warning}
      annotations: {summary: "Pods could not save their outputs. Run: jobwire status -A"}
{{- end }}
{{- if .Values.metrics.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: jobwire-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (dict) .Values.metrics.labels (dict "grafana_dashboard" "1") (include "jobwire.labels" . | fromYaml) | toJson }}
data:
  jobwire.json: {{ .Files.Get "dashboard.json" | quote }}
{{- end }}
