apiVersion: v1
kind: Pod
metadata:
  annotations:
    jobwire.io/framework: mpi
    jobwire.io/inputs: data=gs://sets/images
    jobwire.io/output: s3://models
    jobwire.io/ports: http=8000
    jobwire.io/roles: launcher=1,worker=1
    jobwire.io/secrets: hub-token
    jobwire.io/storage-secret: store
    status.jobwire.io/hostname: first
    status.jobwire.io/member: '{"v":1,"roles":[{"name":"launcher","size":1},{"name":"worker","size":1}],"ports":[{"name":"http","number":8000}],"until":["launcher"],"frameworks":["mpi"],"slots":2,"saved":["main"],"savedTo":"s3://models/{job}/{member}/{container}","reports":true}'
  labels:
    jobwire.io/id: train
    jobwire.io/job: train
    status.jobwire.io/role: worker
  name: first
  namespace: default
spec:
  containers:
  - command:
    - /.jobwire/bin/jobwire-agent
    - run
    - --until
    - --serve
    - --
    env:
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
        name: train-env
    - configMapRef:
        name: train-env.mpi
    image: trainer
    name: main
    readinessProbe:
      periodSeconds: 1
      tcpSocket:
        port: 2022
    resources:
      limits:
        cpu: "4"
        example.com/gpu: "2"
        memory: 8Gi
    volumeMounts:
    - mountPath: /secrets/hub-token
      name: jobwire-secret-505a8c4976
      readOnly: true
    - mountPath: /.jobwire/bin
      name: jobwire-bin
      readOnly: true
    - mountPath: /.jobwire/key
      name: jobwire-key
      readOnly: true
    - mountPath: /etc/jobwire
      name: jobwire-hosts
      readOnly: true
    - mountPath: /inputs
      name: jobwire-inputs
    - mountPath: /.jobwire/signal
      name: jobwire-signal
      readOnly: true
    - mountPath: /outputs
      name: jobwire-outputs-0d6e4079e3
  - args:
    - '{"v":1}'
    command:
    - /jobwire-agent
    - await
    image: jobwire.invalid/agent:0.0.0-dev
    imagePullPolicy: IfNotPresent
    name: jobwire-output-wait
    resources:
      limits:
        cpu: 50m
        memory: 32Mi
      requests:
        cpu: 50m
        memory: 32Mi
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
      readOnlyRootFilesystem: true
      runAsNonRoot: true
      runAsUser: 65532
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /.jobwire/state
      name: jobwire-state
      readOnly: true
  dnsConfig:
    searches:
    - train-peers.default.svc.cluster.local
  hostname: first
  initContainers:
  - args:
    - '{"v":1,"namespace":"default","manager":"https://jobwire.jobwire-system.svc/v1/reports","container":"jobwire-setup","memory":8589934592,"install":true,"small":true,"inputs":[{"name":"data","store":"gs://sets/images"}],"oneCommit":true}'
    command:
    - /jobwire-agent
    - prepare
    image: jobwire.invalid/agent:0.0.0-dev
    imagePullPolicy: IfNotPresent
    name: jobwire-setup
    resources:
      limits:
        cpu: 3999m
        memory: 8Gi
      requests:
        cpu: 3999m
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
      readOnlyRootFilesystem: true
      runAsNonRoot: false
      runAsUser: 0
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /.jobwire/bin
      name: jobwire-bin
    - mountPath: /inputs
      name: jobwire-inputs
    - mountPath: /.jobwire/state
      name: jobwire-state
    - mountPath: /.jobwire/signal
      name: jobwire-signal
      readOnly: true
    - mountPath: /.jobwire/token
      name: jobwire-token
      readOnly: true
    - mountPath: /.jobwire/storage
      name: jobwire-storage
      readOnly: true
  - args:
    - '{"v":1,"namespace":"default","manager":"https://jobwire.jobwire-system.svc/v1/reports","container":"jobwire-output-persist","memory":134217728,"output":{"to":"s3://models/{job}/{member}/{container}","containers":["main"],"timeout":3600000000000,"grace":30000000000}}'
    command:
    - /jobwire-agent
    - persist
    image: jobwire.invalid/agent:0.0.0-dev
    imagePullPolicy: IfNotPresent
    name: jobwire-output-persist
    resources:
      limits:
        cpu: 250m
        memory: 128Mi
      requests:
        cpu: 250m
        memory: 128Mi
    restartPolicy: Always
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - AUDIT_WRITE
        - CHOWN
        - FOWNER
        - FSETID
        - KILL
        - MKNOD
        - NET_BIND_SERVICE
        - NET_RAW
        - SETFCAP
        - SETGID
        - SETPCAP
        - SETUID
        - SYS_CHROOT
      readOnlyRootFilesystem: true
      runAsNonRoot: false
      runAsUser: 0
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /.jobwire/signal
      name: jobwire-signal
      readOnly: true
    - mountPath: /.jobwire/state
      name: jobwire-state
    - mountPath: /.jobwire/token
      name: jobwire-token
      readOnly: true
    - mountPath: /.jobwire/outputs/main
      name: jobwire-outputs-0d6e4079e3
    - mountPath: /.jobwire/storage
      name: jobwire-storage
      readOnly: true
  restartPolicy: Never
  schedulingGates:
  - name: jobwire.io/hold
  subdomain: train-peers
  volumes:
  - name: jobwire-secret-505a8c4976
    secret:
      secretName: hub-token
  - emptyDir: {}
    name: jobwire-bin
  - name: jobwire-key
    secret:
      secretName: train-key
  - name: jobwire-hosts
    projected:
      sources:
      - configMap:
          name: train-hosts
      - configMap:
          name: train-hosts.roles
          optional: true
      - configMap:
          name: train-hosts.mpi
  - emptyDir: {}
    name: jobwire-inputs
  - downwardAPI:
      items:
      - fieldRef:
          apiVersion: v1
          fieldPath: metadata.annotations['status.jobwire.io/signal']
        path: signal
      - fieldRef:
          apiVersion: v1
          fieldPath: metadata.labels['jobwire.io/id']
        path: job
      - fieldRef:
          apiVersion: v1
          fieldPath: metadata.labels['status.jobwire.io/role']
        path: role
      - fieldRef:
          apiVersion: v1
          fieldPath: metadata.annotations['status.jobwire.io/index']
        path: index
      - fieldRef:
          apiVersion: v1
          fieldPath: metadata.annotations['status.jobwire.io/rank']
        path: rank
      - fieldRef:
          apiVersion: v1
          fieldPath: metadata.name
        path: pod
    name: jobwire-signal
  - emptyDir: {}
    name: jobwire-state
  - name: jobwire-token
    projected:
      sources:
      - serviceAccountToken:
          audience: jobwire.io/outputs
          expirationSeconds: 600
          path: token
  - emptyDir: {}
    name: jobwire-outputs-0d6e4079e3
  - name: jobwire-storage
    secret:
      secretName: store
status: {}
---
apiVersion: v1
data:
  hosts: |
    first.train-peers
  launcher.host: ""
  worker.host: |
    first.train-peers
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: jobwire
    jobwire.io/id: train
  name: train-hosts
  namespace: default
---
apiVersion: v1
data:
  mpi.hostfile: |
    first.train-peers.default.svc.cluster.local slots=2
  mpich.hostfile: |
    first.train-peers.default.svc.cluster.local:2
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: jobwire
    jobwire.io/id: train
  name: train-hosts.mpi
  namespace: default
---
apiVersion: v1
data:
  JOBWIRE_HOSTS: first.train-peers
  JOBWIRE_LAUNCHER_HOSTS: ""
  JOBWIRE_LAUNCHER_NUM: "0"
  JOBWIRE_LEADER: first.train-peers.default.svc.cluster.local
  JOBWIRE_SIZE: "1"
  JOBWIRE_WORKER_HOSTS: first.train-peers
  JOBWIRE_WORKER_NUM: "1"
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: jobwire
    jobwire.io/id: train
  name: train-env
  namespace: default
---
apiVersion: v1
data:
  HYDRA_HOST_FILE: /etc/jobwire/mpich.hostfile
  HYDRA_LAUNCHER: rsh
  HYDRA_LAUNCHER_EXEC: /.jobwire/bin/jobwire-rsh
  OMPI_ALLOW_RUN_AS_ROOT: "1"
  OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: "1"
  OMPI_MCA_orte_default_hostfile: /etc/jobwire/mpi.hostfile
  OMPI_MCA_orte_keep_fqdn_hostnames: "true"
  OMPI_MCA_plm_rsh_agent: /.jobwire/bin/jobwire-rsh
  PRTE_MCA_plm_ssh_agent: /.jobwire/bin/jobwire-rsh
  PRTE_MCA_prte_default_hostfile: /etc/jobwire/mpi.hostfile
  PRTE_MCA_prte_keep_fqdn_hostnames: "true"
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: jobwire
    jobwire.io/id: train
  name: train-env.mpi
  namespace: default
---
apiVersion: v1
kind: Secret
metadata:
  labels:
    app.kubernetes.io/managed-by: jobwire
    jobwire.io/id: train
  name: train-key
  namespace: default
type: Opaque
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/managed-by: jobwire
    jobwire.io/id: train
  name: train-peers
  namespace: default
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    jobwire.io/id: train
status:
  loadBalancer: {}
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/managed-by: jobwire
    jobwire.io/id: train
  name: train-worker
  namespace: default
spec:
  ports:
  - name: http
    port: 8000
    protocol: TCP
    targetPort: 8000
  selector:
    jobwire.io/id: train
    status.jobwire.io/role: worker
status:
  loadBalancer: {}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  labels:
    app.kubernetes.io/managed-by: jobwire
    jobwire.io/id: train
  name: train-peers
  namespace: default
spec:
  ingress:
  - from:
    - podSelector:
        matchLabels:
          jobwire.io/id: train
  podSelector:
    matchLabels:
      jobwire.io/id: train
  policyTypes:
  - Ingress
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  labels:
    app.kubernetes.io/managed-by: jobwire
    jobwire.io/id: train
  name: train-worker
  namespace: default
spec:
  ingress:
  - from:
    - podSelector: {}
    ports:
    - port: 8000
      protocol: TCP
  podSelector:
    matchLabels:
      jobwire.io/id: train
      status.jobwire.io/role: worker
  policyTypes:
  - Ingress
