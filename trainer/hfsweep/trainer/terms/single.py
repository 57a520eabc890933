"""A term written for one model, by someone who need not know about packs."""

from abc import abstractmethod

import torch
from torch import Tensor

from hfsweep.trainer.batch import Batch
from hfsweep.trainer.terms.base import Term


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
    def loss_of_one(self, batch: Batch) -> Tensor:
        """A scalar. No tensor of `batch`, and no weight of the term, has an axis of members."""

    def loss(self, batch: Batch) -> Tensor:
        fields, values = self._fields_marked("per member"), []
        for index in range(len(batch.mean)):
            own = {n: v[index] for n in fields if isinstance(v := getattr(self, n), Tensor)}
            values.append(self.model_copy(update=own).loss_of_one(batch.of_member(index)))
        return torch.stack(values)
