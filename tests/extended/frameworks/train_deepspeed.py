"""DeepSpeed's engine, started by its launcher, which passes --local_rank."""

import argparse

import deepspeed
import torch
from report import report

from model import Model, samples

parser = argparse.ArgumentParser()
parser.add_argument("--local_rank", type=int, default=-1)
arguments = deepspeed.add_config_arguments(parser).parse_args()

deepspeed.init_distributed(dist_backend="gloo")
model = Model()
engine, _, batches, _ = deepspeed.initialize(
    args=arguments,
    model=model,
    optimizer=torch.optim.SGD(model.parameters(), lr=0.1),
    training_data=samples(),
    config={"train_batch_size": 4},
)

for batch in batches:
    engine.backward(engine(batch.to(engine.device)).sum())
    engine.step()

report(engine.global_rank, leads=engine.local_rank == 0)
