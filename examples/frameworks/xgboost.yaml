# One model from the rows of 3 pods. Each pod has other labels, and all learn their mean.
apiVersion: v1
kind: ConfigMap
metadata: {name: xgboost-code}
data:
  train.py: |
    import os
    import numpy
    import xgboost
    from xgboost import collective, tracker

    host, port = os.environ["DMLC_TRACKER_URI"], int(os.environ["DMLC_TRACKER_PORT"])
    task = os.environ["DMLC_TASK_ID"]
    if task == "0":
        server = tracker.RabitTracker(int(os.environ["DMLC_NUM_WORKER"]), host, port, sortby="task")
        server.start()
    with collective.CommunicatorContext(dmlc_tracker_uri=host, dmlc_tracker_port=port, dmlc_task_id=task, dmlc_retry=30):
        rows = xgboost.DMatrix(numpy.zeros((10, 1)), label=numpy.full(10, int(task) + 1))
        model = xgboost.train({"eta": 1, "lambda": 0}, rows, 3)
        print(f"mean {model.predict(rows)[0]:.1f} of {collective.get_world_size()} ranks")
    if task == "0":
        server.wait_for()
---
apiVersion: batch/v1
kind: Job
metadata: {name: xgboost}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    metadata:
      labels: {jobwire.io/job: xgboost}
      annotations:
        jobwire.io/framework: xgboost
        jobwire.io/configmaps: xgboost-code:/code
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: trainer:1
        command: [python, /code/train.py]
