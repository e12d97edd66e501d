"""Keras's ModelCheckpoint, which overwrites one archive, beside its CSVLogger."""
import os, time
from marks import SAVES, folder, only_rank_0, saving

only_rank_0()
os.environ["KERAS_BACKEND"] = "jax"
import keras, numpy


class Checkpoint(keras.callbacks.ModelCheckpoint):
    def on_epoch_end(self, *arguments, **named):
        time.sleep(0.75)
        with saving():
            super().on_epoch_end(*arguments, **named)


model = keras.Sequential([keras.Input((512,)), keras.layers.Dense(512), keras.layers.Dense(1)])
model.compile("adam", "mse")
callbacks = [keras.callbacks.CSVLogger(f"{folder}/history.csv"), Checkpoint(f"{folder}/model.keras")]
model.fit(numpy.random.rand(64, 512), numpy.random.rand(64), epochs=SAVES, callbacks=callbacks, verbose=0)
