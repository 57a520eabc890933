"""A model and a metric that cost next to nothing, so that orchestration is all there is to time."""

from torch import nn

from hfsweep.metrics import Metric, Result
from hfsweep.trainer import Model


class Linear(Model):
    def encoder(self, image):
        return nn.Sequential(nn.Flatten(), nn.Linear(4, 2 * self.latents))

    def decoder(self, image):
        return nn.Sequential(nn.Linear(self.latents, 4), nn.Unflatten(1, (1, 2, 2)))


class Spread(Metric):
    min_factors = 0
    needs_test = False

    def compute(self, data):
        return Result({"spread": data.codes.std()})
