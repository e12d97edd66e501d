"""What the recorded programs share: their directory, a model, and the marks around each save."""
import contextlib, os, sys, time, torch, torch.distributed as dist

folder, rank = sys.argv[1], int(os.environ["RANK"])
SAVES = 5


def mark(kind):
    dist.barrier()
    if rank == 0:
        print("trace:", kind, time.time_ns())


@contextlib.contextmanager
def saving():
    mark("saving")
    # The kernel stamps files with the time of its last tick.
    time.sleep(0.02)
    yield
    time.sleep(0.02)
    mark("saved")


def start():
    dist.init_process_group("gloo")
    model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.Linear(512, 512))
    return model, torch.optim.Adam(model.parameters())


def train(model, optimizer, each_step=lambda step: None):
    """Yields the step at which each save is due. Saves are less than a second apart."""
    for step in range(1, 3 * SAVES + 1):
        optimizer.zero_grad()
        model(torch.randn(8, 512)).square().mean().backward()
        optimizer.step()
        time.sleep(0.25)
        each_step(step)
        if step % 3 == 0:
            yield step
