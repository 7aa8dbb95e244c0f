"""The Trainer of transformers, started by torchrun."""

from report import report
from transformers import Trainer, TrainingArguments

from model import Model, samples


class ModelWithLoss(Model):
    def forward(self, inputs):
        return {"loss": super().forward(inputs).sum()}


arguments = TrainingArguments("output", ddp_backend="gloo", per_device_train_batch_size=2, num_train_epochs=1)
trainer = Trainer(ModelWithLoss(), arguments, train_dataset=[{"inputs": sample} for sample in samples()])
trainer.train()

report(arguments.process_index, leads=trainer.is_local_process_zero())
