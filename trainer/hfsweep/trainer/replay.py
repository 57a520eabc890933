"""The whole step as a CUDA graph, adopted only if it does what the plain step does."""

import gc
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import torch
from torch import Tensor

from hfsweep.trainer.feed import Feed
from hfsweep.trainer.learner import Learner
from hfsweep.trainer.trial import Trial

log = logging.getLogger(__name__)
Step = Callable[[], None]
TOLERANCE = 0.02  # of a tensor's change in one step; cuDNN may sum in another order each time


class Steppable(Protocol):
    trials: Sequence[Trial]
    device: torch.device
    learner: Learner
    feed: Feed
    clock: Tensor
    losses: Tensor
    step: int

    def device_step(self) -> None: ...


def capture(step: Step) -> Step:
    gc.collect()  # an earlier step's autograd graph would tie this one to the default stream
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):  # cuDNN chooses its kernels now, which it cannot while capturing
        for _ in range(2):
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):  # the prefetcher may be busy
        step()
    return graph.replay


@contextmanager
def rewinding(pack: Steppable) -> Iterator[Step]:
    """Gives a function that undoes the steps taken since; they are undone at the end too."""
    live = _live(pack)
    start = {name: tensor.clone() for name, tensor in live.items()}

    def rewind() -> None:
        for name, tensor in live.items():
            tensor.copy_(start[name])
        pack.learner.set_step(pack.step)

    pack.feed.stage(pack.step)
    try:
        yield rewind
    finally:
        rewind()


def _live(pack: Steppable) -> dict[str, Tensor]:
    return pack.learner.state() | {"clock": pack.clock, "losses": pack.losses}


def verified(pack: Steppable, tune: Callable[[Step], Step]) -> Step:
    """`tune(plain step)`, or an error unless two steps of it agree with two plain ones."""
    watched = {n: t for n, t in _live(pack).items() if n in ("clock", "losses") or "exp_avg." in n}
    start = {name: tensor.clone() for name, tensor in watched.items()}
    with rewinding(pack) as rewind:

        def changes(step: Step) -> dict[str, Tensor]:
            rewind()
            for _ in range(2):  # the second shows whether the first moved the weights and the clock
                step()
            return {n: (t - start[n]).float().nan_to_num(0, 0, 0) for n, t in watched.items()}

        expected = changes(pack.device_step)
        tuned = tune(pack.device_step)
        for name, found in changes(tuned).items():
            if (found - expected[name]).norm() > TOLERANCE * expected[name].norm() + 1e-6:
                raise ArithmeticError(f"it changes {name} differently")
    return tuned


def checked(pack: Steppable, tune: Callable[[Step], Step]) -> Step | None:
    """As `verified`, with a warning and None in place of an error. The pack is left as it was."""
    try:
        return verified(pack, tune)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        log.warning(
            "Training with the plain step, as the tuned one failed its check: %.200s", error
        )
        return None
