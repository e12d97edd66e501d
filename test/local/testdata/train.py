"""Saves each tenth step, and in attempt 0 crashes in the middle of a save after the step that it is given."""
import hashlib, os, sys, time

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
import torch

device, crash_at = sys.argv[1], int(sys.argv[2])
file = os.environ["CHECKPOINTS"] + "/state.pt"
torch.use_deterministic_algorithms(True)
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1)).to(device)
optimizer = torch.optim.Adam(model.parameters())
first = 0
if os.path.exists(file):
    state = torch.load(file)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    first = state["step"]
print("from", first)

for step in range(first + 1, 41):
    batch = torch.randn(64, 256, generator=torch.Generator().manual_seed(step)).to(device)
    optimizer.zero_grad()
    (model(batch) - batch.sum(1, keepdim=True)).square().mean().backward()
    optimizer.step()
    time.sleep(0.1)
    if step % 10 == 0:
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, file)
    if step == crash_at and os.environ["JOBWIRE_ATTEMPT"] == "0":
        half = open(file, "rb").read()[:1000]
        with open(file, "wb", buffering=0) as torn:
            torn.write(half)
            os._exit(1)
print("weights", hashlib.sha256(str([p.tolist() for p in model.parameters()]).encode()).hexdigest())
