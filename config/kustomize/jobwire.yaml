# Generated from the chart by "make generate".
apiVersion: v1
kind: Namespace
metadata:
  name: jobwire-system
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: jobwire
  namespace: jobwire-system
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: jobwire
      app.kubernetes.io/component: manager
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobwire
  namespace: jobwire-system
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
---
# What the manager may do in the namespaces that it serves. policies.yaml narrows each write.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobwire-jobs
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
rules:
# Give members their ranks and signals, and lift their gates.
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch]}
# Fail and delete a pod whose node is lost, or that an upgrade has outdated, so that its owner replaces it.
- {apiGroups: [""], resources: [pods], verbs: [delete]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
# Move or replace no pod that a budget protects.
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
# Keep each job's objects, read profiles, and see whether a ConfigMap exists. Changing an owner needs delete.
- {apiGroups: [""], resources: [configmaps, services], verbs: [get, list, watch, create, update, delete]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch, create, update, delete]}
# Store secret:// outputs and jobs' keys, and see whether a Secret exists. Each is read by name, and none is listed.
- {apiGroups: [""], resources: [secrets], verbs: [get, create, update, delete]}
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobwire
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
rules:
# Publish the CA and the secret paths in jobwire's own two configurations.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [00-jobwire]
  verbs: [get, list, watch, update]
# Learn which pod is sending an output or a report.
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
# See whether Kubernetes has lost a node too.
- {apiGroups: [""], resources: [nodes], verbs: [get]}
# See a mark of removal at once, and find out whether another node could take a pod.
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobwire-jobs
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jobwire-jobs}
subjects:
- {kind: ServiceAccount, name: jobwire, namespace: jobwire-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobwire
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jobwire}
subjects:
- {kind: ServiceAccount, name: jobwire, namespace: jobwire-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: jobwire
  namespace: jobwire-system
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
rules:
# Share the serving certificate. RBAC cannot limit create to a name.
- {apiGroups: [""], resources: [secrets], resourceNames: [jobwire-tls], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [secrets], resourceNames: [jobwire-tls], verbs: [update]}
- {apiGroups: [""], resources: [secrets], verbs: [create]}
# Read cluster/ profiles, and report their faults.
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
# Elect the replica that runs the controller.
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [jobwire], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jobwire
  namespace: jobwire-system
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: jobwire}
subjects:
- {kind: ServiceAccount, name: jobwire, namespace: jobwire-system}
---
apiVersion: v1
kind: Service
metadata:
  name: jobwire
  namespace: jobwire-system
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/component: manager
  ports:
  - {name: https, port: 443, targetPort: https}
  - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobwire
  namespace: jobwire-system
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: jobwire
      app.kubernetes.io/component: manager
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: jobwire
        app.kubernetes.io/component: manager
    spec:
      serviceAccountName: jobwire
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      nodeSelector: {"kubernetes.io/os":"linux"}
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: jobwire
            app.kubernetes.io/component: manager
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: jobwire
            app.kubernetes.io/component: manager
      containers:
      - name: manager
        image: "jobwire.invalid/manager:0.1.0"
        imagePullPolicy: IfNotPresent
        resources: {"limits":{"memory":"1Gi"},"requests":{"cpu":"50m","memory":"64Mi"}}
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        args:
        - --namespace=jobwire-system
        - --cluster-domain=cluster.local
        - --agent-image=jobwire.invalid/agent:0.1.0
        - --agent-pull-policy=IfNotPresent
        - --sidecar-cpu=250m
        - --sidecar-memory=128Mi
        - --memory-limit=1Gi
        - --remove-lost-pods
        - --skip-backoff
        - --move-members
        - --autoscaled-labels=karpenter.sh/nodepool
        - --removal-conditions=VMEventScheduled
        - --removal-taints=aws-node-termination-handler/spot-itn,aws-node-termination-handler/asg-lifecycle-termination,aws-node-termination-handler/scheduled-maintenance,cloud.google.com/impending-node-termination,karpenter.sh/disrupted,ToBeDeletedByClusterAutoscaler
        - --certificate-lifetime=2160h
        - --ca-lifetime=43800h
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
# The name sorts first, so that identity and mesh webhooks see what jobwire adds.
# The annotation keeps AKS from rewriting the selectors, which leave out kube-system as it is.
# The manager fills in each caBundle, and a secret path where there is none. Leaving them out here keeps an upgrade from wiping them.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: 00-jobwire
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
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
    service: {namespace: jobwire-system, name: jobwire}
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "jobwire-system"]}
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
    service: {namespace: jobwire-system, name: jobwire, path: /pods}
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "jobwire-system"]}
  objectSelector:
    matchExpressions:
    - {key: jobwire.io/job, operator: Exists}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: 00-jobwire
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
  annotations: {admissions.enforcer/disabled: "true"}
webhooks:
# The first takes the workloads that name no profile. The second takes the rest, at a secret path.
- name: workloads.jobwire.io
  admissionReviewVersions: [v1]
  sideEffects: None
  # It only says early what the pods' webhook would say later.
  failurePolicy: Ignore
  timeoutSeconds: 3
  clientConfig:
    service: {namespace: jobwire-system, name: jobwire, path: /workloads}
  rules:
  - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE]}
  - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, replicasets, daemonsets], operations: [CREATE, UPDATE]}
  - {apiGroups: [""], apiVersions: [v1], resources: [replicationcontrollers], operations: [CREATE, UPDATE]}
  - {apiGroups: [jobset.x-k8s.io], apiVersions: [v1alpha2], resources: [jobsets], operations: [CREATE, UPDATE]}
  - {apiGroups: [leaderworkerset.x-k8s.io], apiVersions: [v1], resources: [leaderworkersets], operations: [CREATE, UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "jobwire-system"]}
  matchConditions:
  - name: labelled
    expression: >-
      object.?metadata.?labels[?'jobwire.io/job'].hasValue() ||
      object.?spec.?template.?metadata.?labels[?'jobwire.io/job'].hasValue() || object.?spec.?jobTemplate.?spec.?template.?metadata.?labels[?'jobwire.io/job'].hasValue() || object.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?labels[?'jobwire.io/job'].hasValue() || object.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?labels[?'jobwire.io/job'].hasValue() || object.?spec.?replicatedJobs.orValue([]).exists(j, j.?template.?spec.?template.?metadata.?labels[?'jobwire.io/job'].hasValue())
  - name: profiled
    expression: >-
      false == (object.?spec.?template.?metadata.?annotations[?'jobwire.io/profile'].hasValue() || object.?spec.?jobTemplate.?spec.?template.?metadata.?annotations[?'jobwire.io/profile'].hasValue() || object.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?annotations[?'jobwire.io/profile'].hasValue() || object.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?annotations[?'jobwire.io/profile'].hasValue() || object.?spec.?replicatedJobs.orValue([]).exists(j, j.?template.?spec.?template.?metadata.?annotations[?'jobwire.io/profile'].hasValue()))
- name: workloads-with-profiles.jobwire.io
  admissionReviewVersions: [v1]
  sideEffects: None
  # It only says early what the pods' webhook would say later.
  failurePolicy: Ignore
  timeoutSeconds: 3
  clientConfig:
    service: {namespace: jobwire-system, name: jobwire}
  rules:
  - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE]}
  - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, replicasets, daemonsets], operations: [CREATE, UPDATE]}
  - {apiGroups: [""], apiVersions: [v1], resources: [replicationcontrollers], operations: [CREATE, UPDATE]}
  - {apiGroups: [jobset.x-k8s.io], apiVersions: [v1alpha2], resources: [jobsets], operations: [CREATE, UPDATE]}
  - {apiGroups: [leaderworkerset.x-k8s.io], apiVersions: [v1], resources: [leaderworkersets], operations: [CREATE, UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "jobwire-system"]}
  matchConditions:
  - name: labelled
    expression: >-
      object.?metadata.?labels[?'jobwire.io/job'].hasValue() ||
      object.?spec.?template.?metadata.?labels[?'jobwire.io/job'].hasValue() || object.?spec.?jobTemplate.?spec.?template.?metadata.?labels[?'jobwire.io/job'].hasValue() || object.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?labels[?'jobwire.io/job'].hasValue() || object.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?labels[?'jobwire.io/job'].hasValue() || object.?spec.?replicatedJobs.orValue([]).exists(j, j.?template.?spec.?template.?metadata.?labels[?'jobwire.io/job'].hasValue())
  - name: profiled
    expression: >-
      true == (object.?spec.?template.?metadata.?annotations[?'jobwire.io/profile'].hasValue() || object.?spec.?jobTemplate.?spec.?template.?metadata.?annotations[?'jobwire.io/profile'].hasValue() || object.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?annotations[?'jobwire.io/profile'].hasValue() || object.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?annotations[?'jobwire.io/profile'].hasValue() || object.?spec.?replicatedJobs.orValue([]).exists(j, j.?template.?spec.?template.?metadata.?annotations[?'jobwire.io/profile'].hasValue()))
---
# RBAC cannot say "only its own objects", so these do.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobwire-objects
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [configmaps, secrets, services], operations: [CREATE, UPDATE, DELETE]}
    - {apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [networkpolicies], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
  - {name: manager, expression: "request.userInfo.username == 'system:serviceaccount:jobwire-system:jobwire'"}
  validations:
  - message: jobwire may write only the objects that it has labelled as its own
    expression: >-
      (request.resource.resource == 'secrets' && request.namespace == 'jobwire-system' && request.name == 'jobwire-tls') ||
      [object, oldObject].all(o, o == null || o.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'jobwire')
  - message: jobwire may write nothing in kube-system
    expression: request.namespace != 'kube-system' || request.namespace == 'jobwire-system'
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
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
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
  - {name: manager, expression: "request.userInfo.username == 'system:serviceaccount:jobwire-system:jobwire'"}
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
      object.spec.?tolerations == oldObject.spec.?tolerations &&
      object.spec.?nodeSelector == oldObject.spec.?nodeSelector &&
      object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
      (object.metadata.?labels == oldObject.metadata.?labels || [[object, oldObject], [oldObject, object]].all(pair,
      pair[0].metadata.?labels.orValue({}).all(k, k == 'status.jobwire.io/index' || pair[1].metadata.?labels[?k] == pair[0].metadata.?labels[?k]))) &&
      oldObject.spec.?schedulingGates.orValue([]).all(g, g.name == 'jobwire.io/hold' || object.spec.?schedulingGates.orValue([]).exists(h, h.name == g.name)) &&
      variables.now.all(k, k.startsWith('status.jobwire.io/') || (k in variables.before && variables.before[k] == variables.now[k])) &&
      variables.before.all(k, k.startsWith('status.jobwire.io/') || k in variables.now))
  - message: jobwire may only add a requirement against some nodes, to a gated member with jobwire.io/move-after
    expression: >-
      !variables.manager || object.spec.?affinity == oldObject.spec.?affinity || (
      variables.before[?'status.jobwire.io/member'].orValue('').contains('"moveAfter":') &&
      object.spec.?affinity.?podAffinity == oldObject.spec.?affinity.?podAffinity &&
      object.spec.?affinity.?podAntiAffinity == oldObject.spec.?affinity.?podAntiAffinity &&
      object.spec.?affinity.?nodeAffinity.?preferredDuringSchedulingIgnoredDuringExecution == oldObject.spec.?affinity.?nodeAffinity.?preferredDuringSchedulingIgnoredDuringExecution &&
      variables.required.all(term,
      term.?matchExpressions.orValue([]).all(e, variables.requiredBefore.exists(old, e in old.?matchExpressions.orValue([]))) &&
      term.?matchFields.orValue([]).all(f, f.operator == 'NotIn' || variables.requiredBefore.exists(old, f in old.?matchFields.orValue([])))))
  - message: jobwire may remove only the Job's finalizer, from a disrupted member with jobwire.io/max-restarts that is being deleted and has not succeeded
    expression: >-
      !variables.manager || object.metadata.?finalizers == oldObject.metadata.?finalizers || (
      object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]).filter(f, f != 'batch.kubernetes.io/job-tracking') &&
      has(oldObject.metadata.deletionTimestamp) && oldObject.status.phase != 'Succeeded' &&
      oldObject.status.?conditions.orValue([]).exists(c, c.type == 'DisruptionTarget' && c.status == 'True') &&
      variables.before[?'status.jobwire.io/member'].orValue('').contains('"restarts":') &&
      !('batch.kubernetes.io/job-index-failure-count' in variables.before))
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
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
    objectSelector:
      matchExpressions:
      - {key: jobwire.io/id, operator: DoesNotExist}
  matchConditions:
  - {name: manager, expression: "request.userInfo.username == 'system:serviceaccount:jobwire-system:jobwire'"}
  validations:
  - message: jobwire may change only labelled pods
    expression: "false"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobwire-id
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  # With jobwire.io/job a pod has been through the webhook, which resets all state.
  # A selector lets those by for nothing, where an expression would copy each pod.
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector:
      matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "jobwire-system"]}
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
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [admissionregistration.k8s.io]
      apiVersions: [v1]
      resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
      operations: [UPDATE]
  matchConditions:
  - {name: manager, expression: "request.userInfo.username == 'system:serviceaccount:jobwire-system:jobwire'"}
  validations:
  - message: jobwire may change only the caBundle of its webhooks, and fill in a path
    expression: >-
      object.webhooks.map(w, w.name) == oldObject.webhooks.map(w, w.name) &&
      object.webhooks.all(w, oldObject.webhooks.exists(old, w.name == old.name &&
      w.?rules == old.?rules &&
      w.?namespaceSelector == old.?namespaceSelector &&
      w.?objectSelector == old.?objectSelector &&
      w.?matchConditions == old.?matchConditions &&
      w.?matchPolicy == old.?matchPolicy &&
      w.?failurePolicy == old.?failurePolicy &&
      w.?sideEffects == old.?sideEffects &&
      w.?timeoutSeconds == old.?timeoutSeconds &&
      w.?admissionReviewVersions == old.?admissionReviewVersions &&
      w.?clientConfig.?url == old.?clientConfig.?url &&
      w.?clientConfig.?service.?name == old.?clientConfig.?service.?name &&
      w.?clientConfig.?service.?port == old.?clientConfig.?service.?port &&
      (!old.?clientConfig.?service.?path.hasValue() || w.?clientConfig.?service.?path == old.?clientConfig.?service.?path) &&
      dyn(w).?clientConfig.?service.?namespace == dyn(old).?clientConfig.?service.?namespace &&
      dyn(w).?reinvocationPolicy == dyn(old).?reinvocationPolicy))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobwire-lost-pods
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
    - {apiGroups: [""], apiVersions: [v1], resources: [pods/status], operations: [UPDATE]}
  matchConditions:
  - {name: manager, expression: "request.userInfo.username == 'system:serviceaccount:jobwire-system:jobwire'"}
  validations:
  - message: jobwire may fail and delete only members with jobwire.io/max-restarts
    expression: >-
      oldObject.metadata.?labels[?'jobwire.io/id'].hasValue() &&
      oldObject.metadata.?annotations[?'status.jobwire.io/member'].orValue('').contains('"restarts":')
  - message: jobwire may only fail a pod or mark it as lost, moved or upgraded, and delete only such a pod
    expression: >-
      [object == null ? oldObject : object].all(pod, pod.status.phase == 'Failed' || (pod.status.phase == oldObject.status.phase &&
      pod.status.?conditions.orValue([]).exists(c, c.type == 'DisruptionTarget' && (c.?reason.orValue('') in ['LostByJobwire', 'UpgradedByJobwire'] ||
      (c.?reason.orValue('') == 'MovedByJobwire' && oldObject.metadata.?annotations[?'status.jobwire.io/member'].orValue('').contains('"moveAfter":')))))) &&
      (object == null ||
      object.metadata.?labels == oldObject.metadata.?labels &&
      object.metadata.?annotations == oldObject.metadata.?annotations &&
      object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
      object.metadata.?finalizers == oldObject.metadata.?finalizers &&
      object.status.?podIP == oldObject.status.?podIP)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jobwire-objects
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: jobwire-objects
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jobwire-members
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: jobwire-members
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jobwire-other-pods
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: jobwire-other-pods
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jobwire-id
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: jobwire-id
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jobwire-webhooks
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: jobwire-webhooks
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jobwire-lost-pods
  labels:
    app.kubernetes.io/name: jobwire
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: jobwire-lost-pods
  validationActions: [Deny]
