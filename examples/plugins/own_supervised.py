"""A loss that sees a few labels. Give it `warmup_steps`, as any term, and set `train.labels`."""

from torch import Tensor

from hfsweep.trainer import Batch, SimpleTerm, Weight


class Anchor(SimpleTerm):
    """Pulls the first latent to the first factor."""

    needs_labels = True
    weight: Weight = 100

    def loss_of_one(self, batch: Batch) -> Tensor:
        rows = batch.labelled  # their factors run from 0 to 1
        return self.weight * (rows.mean[:, 0] - (4 * rows.factors[:, 0] - 2)).pow(2).mean()
