"""A term written for one model, by someone who need not know about packs."""

from abc import abstractmethod
from typing import cast

import torch
from torch import Tensor

from hfsweep.trainer.batch import Batch
from hfsweep.trainer.terms.base import Adversarial, Term


class SimpleTerm(Term):
    """A term written for one model. On a GPU it is slower than a `Term`, as it runs once per member.

    >>> class Small(SimpleTerm):
    ...     def loss_of_one(self, batch):
    ...         return batch.mean.pow(2).mean()
    >>> mean = torch.ones(2, 8, 3)
    >>> Small().loss(Batch(mean, mean, mean, torch.zeros(1), 100, lambda z: z, {"noise": mean}, {}))
    tensor([1., 1.])
    """

    @abstractmethod
    def loss_of_one(self, batch: Batch) -> Tensor | Adversarial:
        """A scalar, or two as `Adversarial`. Neither `batch` nor a weight has an axis of members."""

    def loss(self, batch: Batch) -> Tensor | Adversarial:
        fields, values = self._fields_marked("per member"), []
        for index in range(len(batch.mean)):
            own = {n: v[index] for n in fields if isinstance(v := getattr(self, n), Tensor)}
            values.append(self.model_copy(update=own).loss_of_one(batch.of_member(index)))
        if isinstance(values[0], Adversarial):
            return Adversarial(*map(torch.stack, zip(*values, strict=True)))
        return torch.stack(cast(list[Tensor], values))
