import pytest
import torch

from hfsweep.orchestrator.bench.plain import direct_hfs
from hfsweep.orchestrator.bench.scalar_search import scalar_search
from hfsweep.trainer import hfs_distance
from hfsweep.trainer.hausdorff import search, search_plainly

CASES = {
    "random": lambda z: z,
    "double": lambda z: z.double(),
    "ties": lambda z: z.round(),
    "constant latents": lambda z: z * torch.tensor([1, 0, 1, 0, 1]),
    "all constant": lambda z: z * 0,
    "repeated rows": lambda z: z.repeat(2, 1),
    "correlated": lambda z: z[:, :1] + 0.01 * z,
}


@pytest.mark.parametrize("batch", [1, 2, 3, 17, 40])
@pytest.mark.parametrize("case", CASES)
def test_value_and_gradient_equal_the_direct_formula(case, batch):
    for seed in range(5):
        z = CASES[case](torch.randn(batch, 5, generator=torch.manual_seed(seed))).requires_grad_()
        every = torch.combinations(torch.arange(5))
        for pairs in (None, every[[7, 2, 3]].flip(1)):
            ours, direct = hfs_distance(z, pairs), direct_hfs(z, every if pairs is None else pairs)
            torch.testing.assert_close(ours, direct)
            torch.testing.assert_close(torch.autograd.grad(ours, z), torch.autograd.grad(direct, z))


def test_known_values():
    assert hfs_distance(torch.tensor([[0.0, 0.0], [3.0, 2.0]])) == 4
    assert hfs_distance(torch.cartesian_prod(torch.arange(3.0), torch.arange(4.0))) == 0
    assert hfs_distance(torch.randn(8, 1)) == 0


@pytest.mark.parametrize("batch", [20, 64, 260])
@pytest.mark.parametrize("case", CASES)
def test_both_searches_find_the_same_triples(case, batch):
    x, y = (
        CASES[case](torch.randn(batch, 5, generator=torch.manual_seed(s))).T.contiguous()
        for s in (0, 1)
    )
    if batch > 64:
        assert search(x, y).tolist() == scalar_search(x.numpy(), y.numpy()).tolist()
        return
    assert torch.equal(search(x, y), search_plainly(x, y, budget=20_000))


def test_nan_stays_nan():
    assert hfs_distance(torch.full((4, 3), torch.nan)).isnan()
