"""Two ranks on gloo, with a collective in flight at every step boundary. Run by torchrun, or by itself."""

import os
import tempfile

import torch
import torch.distributed as dist
from common import STEPS, Net, report


def train(rank, store):
    if store is None:
        dist.init_process_group("gloo")
    else:
        dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(Net())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    total = torch.zeros(())
    for _ in range(STEPS):
        loss = model(torch.randn(8, 16) + rank).square().mean()
        loss.backward()
        metric = loss.detach().clone()
        pending = dist.all_reduce(metric, async_op=True)
        optimizer.step()
        optimizer.zero_grad()
        pending.wait()
        total += metric
    if rank == 0:
        report(total, *model.parameters())
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    if "RANK" in os.environ:
        train(int(os.environ["RANK"]), None)
    else:
        with tempfile.TemporaryDirectory() as folder:
            torch.multiprocessing.spawn(train, args=(os.path.join(folder, "store"),), nprocs=2)
