"""MLflow's file store, to which each step appends a metric, and each save copies a model."""
import os, pathlib, tempfile, time
from marks import SAVES, folder, only_rank_0, saving

only_rank_0()
import mlflow

mlflow.set_tracking_uri(f"file://{folder}/mlruns")
with mlflow.start_run(), tempfile.TemporaryDirectory() as scratch:
    model = pathlib.Path(scratch, "model.bin")
    for step in range(1, 3 * SAVES + 1):
        time.sleep(0.25)
        mlflow.log_metric("loss", 1 / step, step)
        if step % 3 == 0:
            model.write_bytes(os.urandom(8 << 20))
            with saving():
                mlflow.log_artifact(model)
