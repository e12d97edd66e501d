apiVersion: apps/v1
kind: Deployment
metadata: {{- include "jobwire.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "jobwire.selector" . | nindent 6 }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {{- include "jobwire.selector" . | nindent 8 }}
    spec:
      serviceAccountName: jobwire
      {{- include "jobwire.podSettings" . | nindent 6 }}
      topologySpreadConstraints:
      {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
      - topologyKey: {{ . }}
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{- include "jobwire.selector" $ | nindent 12 }}
      {{- end }}
      containers:
      - name: manager
        {{- include "jobwire.containerSettings" . | nindent 8 }}
        args:
        - --namespace={{ .Release.Namespace }}
        - --cluster-domain={{ .Values.clusterDomain }}
        - --agent-image={{ .Values.agent.image.repository }}:{{ .Values.agent.image.tag | default .Chart.AppVersion }}
        - --agent-pull-policy={{ .Values.agent.image.pullPolicy }}
        {{- if .Values.agent.imageVolume }}
        - --agent-image-volume
        {{- end }}
        - --sidecar-cpu={{ .Values.agent.resources.cpu }}
        - --sidecar-memory={{ .Values.agent.resources.memory }}
        {{- with dig "limits" "memory" "" (.Values.resources | default dict) }}
        - --memory-limit={{ . }}
        {{- end }}
        {{- with .Values.agent.pullSecrets }}
        - --agent-pull-secrets={{ join "," . }}
        {{- end }}
        {{- with .Values.namespaces }}
        - --namespaces={{ join "," . }}
        {{- end }}
        {{- if eq .Values.networkPolicy "none" }}
        - --no-network-policy
        {{- end }}
        {{- if not .Values.rbac.secrets }}
        - --no-secrets
        {{- end }}
        {{- if .Values.rbac.removeLostPods }}
        - --remove-lost-pods
        {{- end }}
        {{- if .Values.rbac.skipBackoff }}
        - --skip-backoff
        {{- end }}
        {{- if and .Values.rbac.moveMembers .Values.rbac.removeLostPods }}
        - --move-members
        - --autoscaled-labels={{ join "," .Values.autoscaledNodeLabels }}
        {{- range $kind, $marks := .Values.nodeRemoval }}
        - --removal-{{ $kind }}={{ join "," $marks }}
        {{- end }}
        {{- end }}
        {{- if .Values.certificates.certManager.enabled }}
        - --external-certificate
        {{- else }}
        - --certificate-lifetime={{ .Values.certificates.lifetime }}
        - --ca-lifetime={{ .Values.certificates.caLifetime }}
        {{- end }}
        ports:
        - {name: https, containerPort: 9443}
        - {name: metrics, containerPort: 8080}
        - {name: health, containerPort: 8081}
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          periodSeconds: 2
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          timeoutSeconds: 5
          failureThreshold: 6
---
apiVersion: v1
kind: Service
metadata: {{- include "jobwire.metadata" . | nindent 2 }}
spec:
  selector: {{- include "jobwire.selector" . | nindent 4 }}
  ports:
  - {name: https, port: 443, targetPort: https}
  - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "jobwire.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "jobwire.selector" . | nindent 6 }}
