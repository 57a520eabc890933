"""A term with pairs, a term with a column and an adversary, and a deterministic model."""

from torch import nn

from hfsweep.trainer import Adversarial, Model, SimpleTerm, Weight


class Steady(SimpleTerm):
    needs_pairs = True
    weight: Weight = 10

    def loss_of_one(self, batch):
        earlier, later = batch.paired(batch.mean)
        return self.weight * (later - earlier).abs().sum(1).mean()


class Hide(SimpleTerm):
    column: str
    weight: Weight = 10

    def network(self, sizes):
        return nn.Linear(sizes.latents, sizes.given[self.column])

    def loss_of_one(self, batch):
        error = (batch.network(self)(batch.mean) - batch.given[self.column]).pow(2).mean()
        return Adversarial(model=-self.weight * error, network=error)


class Plain(Model):
    deterministic = True

    def encoder(self, shape):
        return nn.Linear(shape[0], self.latents)

    def decoder(self, shape):
        return nn.Linear(self.latents, shape[0])
