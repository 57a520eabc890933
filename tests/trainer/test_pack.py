import subprocess
import sys

import pytest
import torch
from safetensors.torch import load, save
from torch import nn

from hfsweep.datasets import Correlation
from hfsweep.datasets.toy_mixture import ToyMixture
from hfsweep.orchestrator.bench import contenders, plain
from hfsweep.trainer import VAE, Pack, Recipe, Training, Trial
from hfsweep.trainer.arithmetic import cpu_pack_size, flops_per_step
from hfsweep.trainer.models.conv import Conv64
from hfsweep.trainer.models.dense import Dense
from hfsweep.trainer.models.mlp import MLP
from hfsweep.trainer.stack import Stack
from hfsweep.trainer.terms.adversarial_tc import AdversarialTC
from hfsweep.trainer.terms.capacity import Capacity
from hfsweep.trainer.terms.hfs import HFS
from hfsweep.trainer.terms.hfs_variants import SoftHFS
from hfsweep.trainer.terms.kl import KL
from hfsweep.trainer.terms.tc import TC
from support.batches import trial

METHODS = {
    "beta-vae+hfs": lambda w: (KL(beta=w), HFS(gamma=3 * w, pairs=3)),
    "beta-tcvae": lambda w: (TC(beta=w),),
    "factor-vae": lambda w: (KL(), AdversarialTC(gamma=w, width=32, layers=2)),
    "annealed-vae": lambda w: (Capacity(c_max=w, gamma=10, ramp_steps=4),),
}


def trained(trials, steps=5):
    pack = Pack(trials)
    pack.advance(steps)
    return pack


def assert_same_course(pack, member, alone):
    torch.testing.assert_close(pack.losses[:, member], alone.losses[:, 0], rtol=2e-4, atol=1e-3)
    # Adam blows up the rounding of a few tiny gradients.
    for name, weights in alone.weights(0).items():
        assert (pack.weights(member)[name] - weights).abs().mean() < 2e-5, name


@pytest.mark.parametrize(("channels", "count"), [(3, 766_295), (1, 764_245)])
def test_conv64_has_the_papers_parameters(channels, count):
    assert sum(p.numel() for p in VAE(Conv64(), (64, 64, channels)).parameters()) == count


def test_a_step_is_about_seven_gigaflops():
    assert flops_per_step(contenders.recipe("beta-vae")) == pytest.approx(7e9, rel=0.05)


@pytest.mark.parametrize("method", plain.METHODS)
def test_training_agrees_with_the_plain_trainer(method):
    data = contenders.sample_of_rooms(500)
    contenders.check_agreement(Pack([Trial(contenders.recipe(method), 0)], data=data), method, data)


def test_the_agreement_check_notices_another_loss():
    data = contenders.sample_of_rooms(500)
    with pytest.raises(ArithmeticError):
        contenders.check_agreement(
            Pack([Trial(contenders.recipe("beta-vae+hfs"), 0)], data=data), "beta-vae", data
        )


@pytest.mark.parametrize("method", METHODS)
def test_a_packed_trial_equals_the_same_trial_alone(method):
    skewed = Correlation(pairs=[("posX", "posY")])
    trials = [
        trial(*METHODS[method](2)),
        trial(*METHODS[method](5), seed=1, correlation=skewed),
        trial(*METHODS[method](9)),
    ]
    pack = trained(trials)
    for member, each in enumerate(trials):
        assert_same_course(pack, member, trained([each]))
    assert len({float(loss) for loss in pack.losses[4, :, 0]}) == 3


@pytest.mark.parametrize("method", METHODS)
def test_a_nan_member_fails_alone(method):
    trials = [trial(*METHODS[method](2), seed=seed) for seed in range(3)]
    pack = Pack(trials)
    pack.advance(2)
    next(pack.learner.encoder.parameters()).data[1] = torch.nan
    pack.advance(5)
    assert pack.diverged == {1: "diverged at step 3: bernoulli is nan"}
    assert pack.curves.of(1, 5)["step"] == [1, 2]
    for member in (0, 2):
        assert_same_course(pack, member, trained([trials[member]]))


@pytest.mark.parametrize("method", METHODS)
def test_resuming_is_bit_identical(method):
    trials = [
        trial(*METHODS[method](2 + seed), seed=seed, steps=110, batch_size=4) for seed in range(2)
    ]
    whole, resumed = trained(trials, 110), Pack(trials)
    first = trained(trials, 37)  # inside a block of draws and a window of the curve
    resumed.restore([load(save(first.state(member))) for member in range(2)])
    resumed.advance(110)
    for member in range(2):
        torch.testing.assert_close(resumed.state(member), whole.state(member), rtol=0, atol=0)


def test_the_discriminators_loss_leaves_the_encoder_alone():
    faint = trained([trial(KL(), AdversarialTC(gamma=1e-30, width=32))])
    torch.testing.assert_close(
        faint.weights(0), trained([trial(KL())]).weights(0), rtol=0, atol=1e-7
    )
    untrained = Pack(faint.trials).state(0)
    assert all(
        not torch.equal(t, untrained[name])
        for name, t in faint.state(0).items()
        if "terms." in name
    )


def test_a_stack_runs_any_module_as_its_members_would():
    class Residual(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = nn.Sequential(nn.Conv2d(4, 4, 3, padding="same"), nn.BatchNorm2d(4))

        def forward(self, x):
            return x + self.inner(x)

    torch.manual_seed(0)
    members = [
        nn.Sequential(
            nn.Conv2d(2, 4, 3, groups=2),
            Residual(),
            nn.ConvTranspose2d(4, 3, 4, 2, 1),
            nn.Flatten(),
            nn.Linear(108, 2),
        )
        for _ in range(3)
    ]
    x = torch.randn(3, 7, 2, 5, 5)
    expected = torch.stack([member(part) for member, part in zip(members, x, strict=True)])
    torch.testing.assert_close(Stack(members)(x), expected)


def test_trials_of_different_shapes_do_not_pack():
    with pytest.raises(ValueError, match="may differ"):
        Pack([trial(HFS(pairs=2)), trial(HFS(pairs=3))])


def test_training_and_its_benchmark_need_neither_ray_nor_mlflow():
    blocked = "import sys; sys.modules.update(ray=None, mlflow=None); import hfsweep.trainer; "
    script = (
        blocked + "from hfsweep.orchestrator.bench import convolutional, dci_speed, hfs_term, small"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_members_may_differ_in_their_rate():
    terms = METHODS["factor-vae"](2)
    trials = [trial(*terms, lr=lr, decoder_weight_decay=0.1) for lr in (1e-4, 1e-3, 3e-4)]
    pack = trained(trials)
    for member, each in enumerate(trials):
        assert_same_course(pack, member, trained([each]))


def test_only_small_dense_work_is_packed_on_a_cpu():
    def size(*terms, model):
        return cpu_pack_size(Recipe(ToyMixture(), Correlation(), model, terms, Training()))

    assert size(KL(), model=Dense()) == 64
    assert size(KL(), model=MLP()) == size(SoftHFS(), model=Dense()) == 1
    assert cpu_pack_size(trial(KL()).recipe) == 1
