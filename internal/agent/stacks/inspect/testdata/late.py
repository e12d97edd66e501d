"""Reduces asynchronously, so ranks block later than the call that hangs. HANG is "STYLE-FAULT RANK STEP WORKERS"."""
import asyncio, os, threading, time

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional

kind, culprit, fatal_step, _ = os.environ["HANG"].split()
style, fault = kind.split("-")
rank = int(os.environ["RANK"])


def strikes(which, step):
    if (which, rank, step) != (fault, int(culprit), int(fatal_step)):
        return False
    open(os.environ["STRUCK"], "w").close()
    return True


def by_handle(loss):
    work = dist.all_reduce(loss, async_op=True, group=metrics)
    if rank == 0:
        work.wait()


def by_future(loss):
    future = dist.all_reduce(loss, async_op=True, group=metrics).get_future()
    if rank == 0:
        future.wait()


def by_polling(loss):
    work = dist.all_reduce(loss, async_op=True, group=metrics)
    while rank == 0 and not work.is_completed():
        time.sleep(0.2)


def by_tensor(loss):
    total = functional.all_reduce(loss, "sum", metrics)
    if rank == 0:
        total.item()


async def train():
    for step in range(8):
        loss = torch.ones(1)
        if strikes("lock", step):
            threading.Event().wait()
        if strikes("await", step):
            await asyncio.Event().wait()
        if strikes("skip", step):
            pass
        elif style == "thread":
            await asyncio.to_thread(dist.all_reduce, loss, group=metrics)
        else:
            globals()["by_" + style](loss)
        dist.barrier()


dist.init_process_group("gloo")
metrics = dist.new_group()
asyncio.run(train())
