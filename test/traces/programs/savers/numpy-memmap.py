"""The whole state is in one np.memmap, which each save flushes."""
import time
from marks import SAVES, folder, only_rank_0, saving

only_rank_0()
import numpy

state = numpy.memmap(f"{folder}/state.dat", dtype="float64", mode="w+", shape=(4096,))
for step in range(1, SAVES + 1):
    time.sleep(0.75)
    with saving():
        state[:] = step
        state.flush()
