"""What runs on a GPU beside training."""

import torch

from hfsweep.trainer import devices
from hfsweep.trainer.features import network


def test_features_go_on_when_the_gpus_memory_runs_out(monkeypatch):
    """Injected errors and a copy on the CPU stand in for a card."""

    class Card(torch.nn.Module):
        def __init__(self, room):
            super().__init__()
            self.room = room

        def forward(self, x):
            if len(x) > self.room:
                raise torch.OutOfMemoryError
            return 2 * x

    images = torch.arange(64.0)[:, None]
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, device: tensor)
    for room, at_once in ((20, 16), (0, network.AT_ONCE["cpu"])):
        monkeypatch.setattr(network, "deepcopy", lambda module, room=room: Card(room))
        runner = network._Runner(Card(64), "cuda")
        assert (runner.run(images).tolist(), runner.at_once) == ((2 * images).tolist(), at_once)


def test_features_leave_a_visible_card_alone_unless_it_is_allowed(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with devices.gpu_allowed(False):
        assert devices.spare_device() == "cpu"
    assert devices.spare_device() == "cuda"
