"""What the recorded PyTorch programs share: a model, and a barrier at each mark."""
import time, torch, torch.distributed as dist
import marks
from marks import SAVES, folder, rank, saving

marks.barrier = dist.barrier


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
