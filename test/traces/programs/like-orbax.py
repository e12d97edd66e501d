"""Not Orbax itself: the layout that its CheckpointManager writes on one host, with max_to_keep=2."""
import os, pathlib, shutil, uuid
from recording import folder, rank, saving, start, train

model, optimizer = start()
for step in train(model, optimizer):
    with saving():
        if rank == 0:
            temporary = pathlib.Path(folder, f"{step}.orbax-checkpoint-tmp-0")
            item = temporary / "default.orbax-checkpoint-tmp-1"
            (item / "ocdbt.process_0/d").mkdir(parents=True)
            (temporary / "_CHECKPOINT_METADATA").write_text('{"commit_timestamp_nsecs": null}')
            (item / "ocdbt.process_0/d" / uuid.uuid4().hex).write_bytes(os.urandom(1 << 20))
            (item / "ocdbt.process_0/manifest.ocdbt").write_bytes(os.urandom(200))
            (item / "_METADATA").write_text('{"tree_metadata": {}}')
            (item / "manifest.ocdbt").write_bytes(os.urandom(120))
            item.rename(temporary / "default")
            (temporary / "_CHECKPOINT_METADATA").write_text('{"commit_timestamp_nsecs": 1000}')
            temporary.rename(f"{folder}/{step}")
    if rank == 0 and step > 6:
        shutil.rmtree(f"{folder}/{step - 6}")
