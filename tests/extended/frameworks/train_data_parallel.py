"""DataParallel: one process that uses every GPU it can see."""

import torch
from report import report

from model import Model

model = torch.nn.DataParallel(Model()).to("cuda:0")
model(torch.ones(8, 4).to("cuda:0")).sum().backward()

report(0, leads=True)
