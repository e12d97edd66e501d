apiVersion: v1
kind: Pod
metadata:
  name: first
  namespace: default
  labels: {jobwire.io/job: My_Job}
spec:
  containers: [{name: main, image: trainer}]
