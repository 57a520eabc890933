"""The whole step as a CUDA graph, adopted only if it does what the step does when run directly."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import torch
from torch import Tensor

from hfsweep.trainer.feed import Feed
from hfsweep.trainer.learner import Learner
from hfsweep.trainer.trial import Trial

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
    graph, side, main = torch.cuda.CUDAGraph(), torch.cuda.Stream(), torch.cuda.current_stream()
    side.wait_stream(main)
    try:
        # If a capture fails, `torch.cuda.graph` leaves its stream current. This puts ours back.
        with torch.cuda.stream(side):
            for _ in range(2):  # cuDNN chooses its kernels now, which it cannot while capturing
                step()
            # By thread, because the prefetcher may be busy.
            with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
                step()
    finally:
        main.wait_stream(side)
    return graph.replay


@contextmanager
def rewinding(pack: Steppable) -> Iterator[dict[str, Tensor]]:
    """Undoes the steps taken inside. Gives a copy of the state that it will put back."""
    start = {name: tensor.clone() for name, tensor in _live(pack).items()}
    pack.feed.stage(pack.step)
    try:
        yield start
    finally:
        for name, tensor in _live(pack).items():
            tensor.copy_(start[name])
        pack.learner.set_step(int(pack.clock))


def _live(pack: Steppable) -> dict[str, Tensor]:
    return pack.learner.state() | {"clock": pack.clock, "losses": pack.losses}


def verified(pack: Steppable, record: Callable[[Step], Step]) -> Step:
    """`record(step)`, or an error unless it does what the step does. The pack is left as it was.

    Both run the same kernels from the same state, so a term that picks among near ties, as HFS
    does, picks alike in both.
    """

    def changes(step: Step) -> dict[str, Tensor]:
        with rewinding(pack) as start:
            step()
            moved = {n: (t - start[n]).float().nan_to_num(0, 0, 0) for n, t in _live(pack).items()}
        # Adam makes a whole step of a gradient that is only rounding, so of weights the length counts.
        return {n: t if n == "losses" or "exp_avg." in n else t.norm() for n, t in moved.items()}

    with rewinding(pack):
        recorded = record(pack.device_step)
    with rewinding(pack):
        for _ in range(2):  # the second shows whether it follows the weights and the clock
            expected = changes(pack.device_step)
            for name, found in changes(recorded).items():
                if (found - expected[name]).norm() > TOLERANCE * expected[name].norm() + 1e-6:
                    raise ArithmeticError(f"its replay changes {name} differently")
            recorded()
    return recorded
