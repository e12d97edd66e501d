"""XGBoost's TrainingCheckPoint, which writes each model under a new number and deletes none."""
import time
from marks import SAVES, folder, only_rank_0, saving

only_rank_0()
import numpy, xgboost


class Checkpoint(xgboost.callback.TrainingCheckPoint):
    def after_iteration(self, model, epoch, log):
        time.sleep(0.75)
        # It saves after each round but the first.
        if epoch == 0:
            return super().after_iteration(model, epoch, log)
        with saving():
            return super().after_iteration(model, epoch, log)


data = xgboost.DMatrix(numpy.random.rand(2000, 20), numpy.random.rand(2000))
xgboost.train({"max_depth": 10, "nthread": 1}, data, SAVES + 1, callbacks=[Checkpoint(folder, interval=1)])
