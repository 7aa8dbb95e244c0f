"""DistributedDataParallel, started by torchrun."""

import os

import torch
import torch.distributed as dist
from report import report
from torch.nn.parallel import DistributedDataParallel

from model import Model

local_rank = int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(local_rank)
dist.init_process_group("gloo")

model = DistributedDataParallel(Model().to(local_rank), device_ids=[local_rank])
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model(torch.ones(2, 4).to(local_rank)).sum().backward()
optimizer.step()

report(dist.get_rank(), leads=local_rank == 0)
dist.destroy_process_group()
