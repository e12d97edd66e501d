# A builder with the platform's fetcher beside it, behind the Service python-builder.
#
# Fission's programs need: a folder that both share, their Secrets and ConfigMaps, and calls to ports 8000 and 8001 from the build manager, in the namespace fission.
# Tested: all of that, with busybox in place of each program. Fission itself has not been run.
apiVersion: v1
kind: Secret
metadata: {name: index-token}
stringData: {token: s3cret}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: build-settings}
data: {python: "3.13"}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: builder
  labels: {jobwire.io/profile: "true"}
data:
  pod.yaml: |
    metadata:
      labels: {jobwire.io/role: builder}
      annotations:
        sidecar.istio.io/inject: "false"
        jobwire.io/ports: fetcher=8000,builder=8001
        jobwire.io/ports-from: fission
    spec:
      volumes: [{name: packages, emptyDir: {}}]
      containers:
      - name: "*"
        env: [{name: LOG_LEVEL, value: info}]
        volumeMounts: [{name: packages, mountPath: /packages}]
      - name: main
        readinessProbe: {tcpSocket: {port: 8001}, periodSeconds: 1}
      - name: fetcher
        image: busybox:1.37
        command: [sh, -ec, "echo source >/packages/fetched; httpd -p 8000 -h /packages; trap 'exit 0' TERM; sleep inf & wait"]
        readinessProbe: {tcpSocket: {port: 8000}, periodSeconds: 1}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: python}
spec:
  selector:
    matchLabels: {app: python}
  template:
    metadata:
      labels: {app: python, jobwire.io/job: auto}
      annotations:
        jobwire.io/profile: builder
        jobwire.io/secrets: index-token
        jobwire.io/configmaps: build-settings
    spec:
      containers:
      - name: main
        image: busybox:1.37
        env: [{name: LOG_LEVEL, value: debug}]
        command:
        - sh
        - -ec
        - |
          until [ -s /packages/fetched ]; do sleep 1; done
          echo "$(cat /packages/fetched) $(cat /secrets/index-token/token) $(cat /configs/build-settings/python) $LOG_LEVEL" >/packages/built
          httpd -p 8001 -h /packages
          trap 'exit 0' TERM; sleep inf & wait
