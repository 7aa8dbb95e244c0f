"""DistributedDataParallel, in processes that the script starts with torch.multiprocessing.spawn."""

import os

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from report import report
from torch.nn.parallel import DistributedDataParallel

from model import Model

WORLD_SIZE = 2


def train(rank):
    os.environ["MASTER_ADDR"] = "localhost"
    os.environ["MASTER_PORT"] = "12355"
    torch.cuda.set_device(rank)
    dist.init_process_group("gloo", rank=rank, world_size=WORLD_SIZE)

    model = DistributedDataParallel(Model().to(rank), device_ids=[rank])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    model(torch.ones(2, 4).to(rank)).sum().backward()
    optimizer.step()

    report(rank, leads=rank == 0)
    dist.destroy_process_group()


if __name__ == "__main__":
    assert torch.cuda.is_available() and torch.cuda.device_count() >= WORLD_SIZE
    mp.spawn(train, nprocs=WORLD_SIZE)
