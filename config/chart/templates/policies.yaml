{{- if .Values.rbac.policies -}}
# RBAC cannot say "only its own objects", so these do.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobwire-objects
  labels: {{- include "jobwire.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [configmaps, secrets, services], operations: [CREATE, UPDATE, DELETE]}
    - {apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [networkpolicies], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
  - {name: manager, expression: "request.userInfo.username == '{{ include "jobwire.account" . }}'"}
  validations:
  - message: jobwire may write only the objects that it has labelled as its own
    expression: >-
      (request.resource.resource == 'secrets' && request.namespace == '{{ .Release.Namespace }}' && request.name == 'jobwire-tls') ||
      [object, oldObject].all(o, o == null || o.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'jobwire')
  - message: jobwire may write nothing in kube-system
    expression: request.namespace != 'kube-system' || request.namespace == '{{ .Release.Namespace }}'
  - message: jobwire may create only Opaque Secrets
    expression: request.resource.resource != 'secrets' || request.operation != 'CREATE' || dyn(object).type == 'Opaque'
  - message: jobwire's Services must stay within the cluster and select a job's pods
    expression: >-
      request.resource.resource != 'services' || object == null ||
      (dyn(object).spec.type == 'ClusterIP' && !has(dyn(object).spec.externalIPs) && dyn(object).spec.?selector[?'jobwire.io/id'].hasValue())
  - message: jobwire's NetworkPolicies must select a job's pods
    expression: >-
      request.resource.resource != 'networkpolicies' || object == null ||
      dyn(object).spec.?podSelector.?matchLabels[?'jobwire.io/id'].hasValue()
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobwire-members
  labels: {{- include "jobwire.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  # One policy for the manager and for others, and no matchConditions: each would copy the pod again, on every release.
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
    objectSelector:
      matchExpressions:
      - {key: jobwire.io/id, operator: Exists}
  variables:
  - {name: manager, expression: "request.userInfo.username == '{{ include "jobwire.account" . }}'"}
  - {name: now, expression: "object.metadata.?annotations.orValue({})"}
  - {name: before, expression: "oldObject.metadata.?annotations.orValue({})"}
  - {name: required, expression: "object.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])"}
  - {name: requiredBefore, expression: "oldObject.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])"}
  validations:
  - message: jobwire may change only its own gate, its own annotations, its index label and activeDeadlineSeconds
    expression: >-
      !variables.manager || (
      object.spec.containers.map(c, c.image) == oldObject.spec.containers.map(c, c.image) &&
      object.spec.?initContainers.orValue([]).map(c, c.image) == oldObject.spec.?initContainers.orValue([]).map(c, c.image) &&
      {{- range list "spec.?tolerations" "spec.?nodeSelector" "metadata.?ownerReferences" }}
      object.{{ . }} == oldObject.{{ . }} &&
      {{- end }}
      (object.metadata.?labels == oldObject.metadata.?labels || [[object, oldObject], [oldObject, object]].all(pair,
      pair[0].metadata.?labels.orValue({}).all(k, k == 'status.jobwire.io/index' || pair[1].metadata.?labels[?k] == pair[0].metadata.?labels[?k]))) &&
      oldObject.spec.?schedulingGates.orValue([]).all(g, g.name == 'jobwire.io/hold' || object.spec.?schedulingGates.orValue([]).exists(h, h.name == g.name)) &&
      variables.now.all(k, k.startsWith('status.jobwire.io/') || (k in variables.before && variables.before[k] == variables.now[k])) &&
      variables.before.all(k, k.startsWith('status.jobwire.io/') || k in variables.now))
  - message: jobwire may only add a requirement against some nodes, to a gated member with jobwire.io/move-after
    expression: >-
      !variables.manager || object.spec.?affinity == oldObject.spec.?affinity
      {{- if and .Values.rbac.moveMembers .Values.rbac.removeLostPods }} || (
      variables.before[?'status.jobwire.io/member'].orValue('').contains('"moveAfter":') &&
      {{- range list "podAffinity" "podAntiAffinity" "nodeAffinity.?preferredDuringSchedulingIgnoredDuringExecution" }}
      object.spec.?affinity.?{{ . }} == oldObject.spec.?affinity.?{{ . }} &&
      {{- end }}
      {{- /* The API server itself lets nobody take a requirement away. */}}
      variables.required.all(term,
      term.?matchExpressions.orValue([]).all(e, variables.requiredBefore.exists(old, e in old.?matchExpressions.orValue([]))) &&
      term.?matchFields.orValue([]).all(f, f.operator == 'NotIn' || variables.requiredBefore.exists(old, f in old.?matchFields.orValue([])))))
      {{- end }}
  {{- if .Values.rbac.skipBackoff }}
  - message: jobwire may remove only the Job's finalizer, from a disrupted member with jobwire.io/max-restarts that is being deleted and has not succeeded
    expression: >-
      !variables.manager || object.metadata.?finalizers == oldObject.metadata.?finalizers || (
      object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]).filter(f, f != 'batch.kubernetes.io/job-tracking') &&
      has(oldObject.metadata.deletionTimestamp) && oldObject.status.phase != 'Succeeded' &&
      oldObject.status.?conditions.orValue([]).exists(c, c.type == 'DisruptionTarget' && c.status == 'True') &&
      variables.before[?'status.jobwire.io/member'].orValue('').contains('"restarts":') &&
      !('batch.kubernetes.io/job-index-failure-count' in variables.before))
  {{- else }}
  - message: jobwire may change no finalizer
    expression: "!variables.manager || object.metadata.?finalizers == oldObject.metadata.?finalizers"
  {{- end }}
  - message: only jobwire may change jobwire.io/id and status.jobwire.io/*
    expression: >-
      variables.manager || [[object, oldObject], [oldObject, object]].all(pair,
      pair[0].metadata.?labels.orValue({}).all(k, !(k == 'jobwire.io/id' || k.startsWith('status.jobwire.io/')) ||
      pair[1].metadata.?labels[?k] == pair[0].metadata.?labels[?k]) &&
      pair[0].metadata.?annotations.orValue({}).all(k, !k.startsWith('status.jobwire.io/') ||
      pair[1].metadata.?annotations[?k] == pair[0].metadata.?annotations[?k]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobwire-other-pods
  labels: {{- include "jobwire.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
    objectSelector:
      matchExpressions:
      - {key: jobwire.io/id, operator: DoesNotExist}
  matchConditions:
  - {name: manager, expression: "request.userInfo.username == '{{ include "jobwire.account" . }}'"}
  validations:
  - message: jobwire may change only labelled pods
    expression: "false"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobwire-id
  labels: {{- include "jobwire.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  # With jobwire.io/job a pod has been through the webhook, which resets all state.
  # A selector lets those by for nothing, where an expression would copy each pod.
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector: {{- include "jobwire.namespaceSelector" . | nindent 6 }}
    objectSelector:
      matchExpressions:
      - {key: jobwire.io/id, operator: Exists}
      - {key: jobwire.io/job, operator: DoesNotExist}
  validations:
  - message: jobwire sets the label jobwire.io/id; name the job in jobwire.io/job instead
    expression: "false"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobwire-webhooks
  labels: {{- include "jobwire.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [admissionregistration.k8s.io]
      apiVersions: [v1]
      resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
      operations: [UPDATE]
  matchConditions:
  - {name: manager, expression: "request.userInfo.username == '{{ include "jobwire.account" . }}'"}
  validations:
  - message: jobwire may change only the caBundle of its webhooks, and fill in a path
    expression: >-
      object.webhooks.map(w, w.name) == oldObject.webhooks.map(w, w.name) &&
      object.webhooks.all(w, oldObject.webhooks.exists(old, w.name == old.name
      {{- range list "rules" "namespaceSelector" "objectSelector" "matchConditions" "matchPolicy" "failurePolicy" "sideEffects" "timeoutSeconds"
        "admissionReviewVersions" "clientConfig.?url" "clientConfig.?service.?name" "clientConfig.?service.?port" }} &&
      w.?{{ . }} == old.?{{ . }}
      {{- end }} &&
      (!old.?clientConfig.?service.?path.hasValue() || w.?clientConfig.?service.?path == old.?clientConfig.?service.?path) &&
      dyn(w).?clientConfig.?service.?namespace == dyn(old).?clientConfig.?service.?namespace &&
      dyn(w).?reinvocationPolicy == dyn(old).?reinvocationPolicy))
{{- $policies := list "objects" "members" "other-pods" "id" "webhooks" }}
{{- if .Values.rbac.removeLostPods }}
{{- $policies = append $policies "lost-pods" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobwire-lost-pods
  labels: {{- include "jobwire.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
    - {apiGroups: [""], apiVersions: [v1], resources: [pods/status], operations: [UPDATE]}
  matchConditions:
  - {name: manager, expression: "request.userInfo.username == '{{ include "jobwire.account" . }}'"}
  validations:
  - message: jobwire may fail and delete only members with jobwire.io/max-restarts
    expression: >-
      oldObject.metadata.?labels[?'jobwire.io/id'].hasValue() &&
      oldObject.metadata.?annotations[?'status.jobwire.io/member'].orValue('').contains('"restarts":')
  - message: jobwire may only fail a pod or mark it as lost, moved or upgraded, and delete only such a pod
    expression: >-
      [object == null ? oldObject : object].all(pod, pod.status.phase == 'Failed' || (pod.status.phase == oldObject.status.phase &&
      pod.status.?conditions.orValue([]).exists(c, c.type == 'DisruptionTarget' && (c.?reason.orValue('') in ['LostByJobwire', 'UpgradedByJobwire']
      {{- if .Values.rbac.moveMembers }} ||
      (c.?reason.orValue('') == 'MovedByJobwire' && oldObject.metadata.?annotations[?'status.jobwire.io/member'].orValue('').contains('"moveAfter":'))
      {{- end }})))) &&
      (object == null ||
      {{- range list "labels" "annotations" "ownerReferences" "finalizers" }}
      object.metadata.?{{ . }} == oldObject.metadata.?{{ . }} &&
      {{- end }}
      object.status.?podIP == oldObject.status.?podIP)
{{- end }}
{{- range $policies }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jobwire-{{ . }}
  labels: {{- include "jobwire.labels" $ | nindent 4 }}
spec:
  policyName: jobwire-{{ . }}
  validationActions: [Deny]
{{- end }}
{{- end }}
