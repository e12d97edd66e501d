{{- with .Values.certificates }}
{{- if .certManager.enabled }}
{{- if not .certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: jobwire-self-signed, namespace: {{ $.Release.Namespace }}}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: jobwire-ca, namespace: {{ $.Release.Namespace }}}
spec:
  isCA: true
  commonName: jobwire CA
  secretName: jobwire-ca
  duration: {{ .caLifetime }}
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: jobwire-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "jobwire.metadata" $ | nindent 2 }}
spec:
  ca: {secretName: jobwire-ca}
---
{{- end }}
# The manager publishes ca.crt itself, so that it serves a new certificate only once that is trusted.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "jobwire.metadata" $ | nindent 2 }}
spec:
  secretName: jobwire-tls
  dnsNames: [jobwire.{{ $.Release.Namespace }}.svc]
  duration: {{ .lifetime }}
  privateKey: {algorithm: ECDSA}
  usages: [digital signature, server auth]
  issuerRef: {{ .certManager.issuerRef | default (dict "name" "jobwire") | toJson }}
{{- end }}
{{- end }}
