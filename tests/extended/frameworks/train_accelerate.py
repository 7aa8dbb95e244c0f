"""A training loop with Accelerate, started by `accelerate launch`."""

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from report import report

from model import Model, samples

accelerator = Accelerator(kwargs_handlers=[InitProcessGroupKwargs(backend="gloo")])
model = Model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
batches = torch.utils.data.DataLoader(samples(), batch_size=2)
model, optimizer, batches = accelerator.prepare(model, optimizer, batches)

for batch in batches:
    optimizer.zero_grad()
    accelerator.backward(model(batch).sum())
    optimizer.step()

report(accelerator.process_index, leads=accelerator.is_local_main_process)
accelerator.end_training()
