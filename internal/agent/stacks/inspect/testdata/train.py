"""Trains under DistributedDataParallel, and hangs as HANG says: "KIND RANK STEP WORKERS"."""
import logging, os, signal, threading, time

import torch
import torch.distributed as dist

kind, culprit, fatal_step, workers = os.environ["HANG"].split()
rank, size, BATCH, STEPS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), 4, 8
cache_lock = threading.Lock()


def strikes(which, step):
    if (which, rank, step) != (kind, int(culprit), int(fatal_step)):
        return False
    open(os.environ["STRUCK"], "w").close()
    return True


class Shards(torch.utils.data.Dataset):
    def __len__(self):
        return BATCH * STEPS

    def __getitem__(self, i):
        if strikes("worker", i // BATCH):
            time.sleep(3600)  # mark: worker
        return torch.randn(8)


def next_shard(step):
    if strikes("read", step):
        os.read(os.pipe()[0], 1)  # mark: read


def update_cache(step):
    with cache_lock:
        if strikes("lock", step):
            with cache_lock:  # mark: lock
                pass


def converge(step):
    error = 1.0 if strikes("loop", step) else 0.0
    while error > 0.5:  # mark: loop
        error = error * 1.0  # mark: loop


def report_metrics():
    while True:
        logging.debug("alive")
        time.sleep(0.2)


def train():
    dist.init_process_group("gloo")
    if rank == 0:
        threading.Thread(target=report_metrics, daemon=True).start()
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loader = torch.utils.data.DataLoader(Shards(), batch_size=BATCH, num_workers=int(workers), multiprocessing_context="fork" if int(workers) else None)
    for step, batch in enumerate(loader):
        next_shard(step)
        update_cache(step)
        converge(step)
        if strikes("stop", step):
            os.kill(os.getpid(), signal.SIGSTOP)  # mark: stop
        loss = model(batch).square().mean()
        loss.backward()  # mark: skip
        optimizer.step()
        if not strikes("skip", step):
            dist.all_reduce(loss.detach(), group=metrics())
    dist.barrier()  # mark: skip


def metrics(groups=[]):
    if not groups:
        groups.append(dist.new_group())
    return groups[0]


train()
