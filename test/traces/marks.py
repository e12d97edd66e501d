"""What all recorded programs share: their directory, and the marks around each save."""
import contextlib, os, sys, time

folder, rank = sys.argv[1], int(os.environ["RANK"])
SAVES = 5


def barrier():
    """A program on several ranks replaces this."""


def only_rank_0():
    if rank > 0:
        sys.exit()


def mark(kind):
    barrier()
    if rank == 0:
        print("trace:", kind, time.time_ns())


@contextlib.contextmanager
def saving():
    mark("saving")
    time.sleep(0.02)
    yield
    # The recorder may be late.
    time.sleep(0.05)
    mark("saved")
