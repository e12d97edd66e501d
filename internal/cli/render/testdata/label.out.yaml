apiVersion: v1
kind: Pod
metadata:
  annotations:
    status.jobwire.io/hostname: first
    status.jobwire.io/member: '{"v":1}'
  labels:
    jobwire.io/id: my-job-1ce4a870
    jobwire.io/job: My_Job
    status.jobwire.io/role: worker
  name: first
  namespace: default
spec:
  containers:
  - env:
    - name: JOBWIRE_JOB
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.labels['jobwire.io/id']
    - name: JOBWIRE_ROLE
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.labels['status.jobwire.io/role']
    - name: JOBWIRE_INDEX
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.annotations['status.jobwire.io/index']
    - name: JOBWIRE_RANK
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.annotations['status.jobwire.io/rank']
    - name: JOBWIRE_RUN
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.annotations['status.jobwire.io/run']
    - name: JOBWIRE_POD_NAME
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.name
    - name: JOBWIRE_POD_IP
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: status.podIP
    - name: JOBWIRE_NAMESPACE
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.namespace
    envFrom:
    - configMapRef:
        name: my-job-1ce4a870-env
    image: trainer
    name: main
    resources: {}
    volumeMounts:
    - mountPath: /etc/jobwire
      name: jobwire-hosts
      readOnly: true
  hostname: first
  restartPolicy: Always
  schedulingGates:
  - name: jobwire.io/hold
  subdomain: my-job-1ce4a870-peers
  volumes:
  - name: jobwire-hosts
    projected:
      sources:
      - configMap:
          name: my-job-1ce4a870-hosts
      - configMap:
          name: my-job-1ce4a870-hosts.roles
          optional: true
status: {}
---
apiVersion: v1
data:
  hosts: |
    first.my-job-1ce4a870-peers
  worker.host: |
    first.my-job-1ce4a870-peers
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: jobwire
    jobwire.io/id: my-job-1ce4a870
  name: my-job-1ce4a870-hosts
  namespace: default
---
apiVersion: v1
data:
  JOBWIRE_HOSTS: first.my-job-1ce4a870-peers
  JOBWIRE_LEADER: first.my-job-1ce4a870-peers.default.svc.cluster.local
  JOBWIRE_SIZE: "1"
  JOBWIRE_WORKER_HOSTS: first.my-job-1ce4a870-peers
  JOBWIRE_WORKER_NUM: "1"
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: jobwire
    jobwire.io/id: my-job-1ce4a870
  name: my-job-1ce4a870-env
  namespace: default
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/managed-by: jobwire
    jobwire.io/id: my-job-1ce4a870
  name: my-job-1ce4a870-peers
  namespace: default
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    jobwire.io/id: my-job-1ce4a870
status:
  loadBalancer: {}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  labels:
    app.kubernetes.io/managed-by: jobwire
    jobwire.io/id: my-job-1ce4a870
  name: my-job-1ce4a870-peers
  namespace: default
spec:
  ingress:
  - from:
    - podSelector:
        matchLabels:
          jobwire.io/id: my-job-1ce4a870
  podSelector:
    matchLabels:
      jobwire.io/id: my-job-1ce4a870
  policyTypes:
  - Ingress
