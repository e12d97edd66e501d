# An all-reduce across a chief and 2 workers.
apiVersion: v1
kind: ConfigMap
metadata: {name: tensorflow-code}
data:
  train.py: |
    import tensorflow as tf

    strategy = tf.distribute.MultiWorkerMirroredStrategy()

    @tf.function
    def own():
        return tf.cast(tf.distribute.get_replica_context().replica_id_in_sync_group + 1, tf.float32)

    total = strategy.reduce("SUM", strategy.run(own), axis=None)
    print(f"sum {int(total)} of {strategy.num_replicas_in_sync} ranks")
---
apiVersion: batch/v1
kind: Job
metadata: {name: tensorflow-chief}
spec:
  completionMode: Indexed
  completions: 1
  parallelism: 1
  template:
    metadata:
      labels: {jobwire.io/job: tensorflow, jobwire.io/role: chief}
      annotations:
        jobwire.io/framework: tensorflow
        jobwire.io/roles: chief,worker
        jobwire.io/configmaps: tensorflow-code:/code
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: tensorflow/tensorflow
        command: [python, /code/train.py]
---
apiVersion: batch/v1
kind: Job
metadata: {name: tensorflow-worker}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels: {jobwire.io/job: tensorflow, jobwire.io/role: worker}
      annotations:
        jobwire.io/framework: tensorflow
        jobwire.io/roles: chief,worker
        jobwire.io/configmaps: tensorflow-code:/code
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: tensorflow/tensorflow
        command: [python, /code/train.py]
