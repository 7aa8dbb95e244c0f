"""Lightning. It starts its second process itself, unless srun has started both."""

import lightning
import torch
from lightning.pytorch.strategies import DDPStrategy
from report import report

from model import Model, samples


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = Model()

    def training_step(self, batch):
        return self.model(batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


trainer = lightning.Trainer(
    accelerator="gpu", devices=2, strategy=DDPStrategy(process_group_backend="gloo"), max_epochs=1
)
trainer.fit(Module(), torch.utils.data.DataLoader(samples(), batch_size=2))

report(trainer.global_rank, leads=trainer.local_rank == 0)
