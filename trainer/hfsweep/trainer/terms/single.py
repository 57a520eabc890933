"""A term written for one model, by someone who need not know about packs."""

from abc import abstractmethod

import torch
from torch import Tensor

from hfsweep.trainer.batch import Batch
from hfsweep.trainer.terms.base import Term


class SimpleTerm(Term):
    """It runs once per member, which is slower on a GPU than a `Term` that treats them together."""

    @abstractmethod
    def loss_of_one(self, batch: Batch) -> Tensor:
        """A scalar. No tensor of `batch`, and no weight of the term, has an axis of members."""

    def loss(self, batch: Batch) -> Tensor:
        fields, values = self._fields_marked("per member"), []
        for index in range(len(batch.mean)):
            own = {n: v[index] for n in fields if isinstance(v := getattr(self, n), Tensor)}
            values.append(self.model_copy(update=own).loss_of_one(batch.of_member(index)))
        return torch.stack(values)
