"""The whole update on a GPU: fused by Inductor, and replayed as a CUDA graph that has been checked."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from unittest.mock import patch

import torch
from torch import Tensor

from hfsweep.core.errors import InputError
from hfsweep.trainer.compiler.library import CannotCompile, private_folder
from hfsweep.trainer.compiler.tracing import Untraceable
from hfsweep.trainer.process import tensor_cores
from hfsweep.trainer.update import Update

Step = Callable[[], None]
TOLERANCE = 0.02  # of a tensor's change in one step; cuDNN may sum in another order each time
LOSS_TOLERANCE = 0.05  # of the total loss, between two sets of kernels that may round to bf16


def fused(update: Update) -> Step:
    """The update, traced as one graph and compiled by Inductor. It is left as it was."""
    from torch._inductor import compile  # slow to import
    from torch.fx.experimental.proxy_tensor import make_fx

    with rewinding(update):
        module = make_fx(lambda: update(traced=True))()
        expected = update.losses.clone()
    tensors = _lift_tensors(module)
    caches = {"TORCHINDUCTOR_CACHE_DIR": "inductor", "TRITON_CACHE_DIR": "triton"}
    folders = {name: str(private_folder() / folder) for name, folder in caches.items()}
    tf32 = update.trials[0].recipe.train.precision == "tf32"

    def step() -> None:
        with tensor_cores(update.device, tf32):
            compiled(*tensors)

    try:
        with patch.dict(os.environ, folders), rewinding(update):
            with tensor_cores(update.device, tf32):
                compiled = compile(module, [*tensors], {"compile_threads": 1})
            step()
            found = update.losses.clone()
    except (torch.OutOfMemoryError, torch.AcceleratorError):
        raise
    except Exception as error:  # Triton may be absent, or lack a C compiler
        raise CannotCompile(f"Inductor failed: {type(error).__name__}: {error!s:.200}") from error
    if not torch.allclose(found[..., 0], expected[..., 0], LOSS_TOLERANCE, 1e-3, equal_nan=True):
        raise CannotCompile("Inductor's kernels give another loss")
    return step


def _lift_tensors(module: torch.fx.GraphModule) -> list[Tensor]:
    """Makes arguments of the tensors that the trace met, since a constant cannot be changed."""
    graph, tensors, places = module.graph, list[Tensor](), dict[object, torch.fx.Node]()
    first = next(iter(graph.nodes))
    for node in graph.find_nodes(op="get_attr"):
        tensor = reduce(getattr, str(node.target).split("."), module)
        assert isinstance(tensor, Tensor)
        key = tensor.data_ptr(), tensor.shape, tensor.stride()
        if key not in places:
            with graph.inserting_before(first):
                places[key] = graph.placeholder(f"tensor_{len(tensors)}")
            tensors.append(tensor.detach())
        node.replace_all_uses_with(places[key])
    for node in graph.find_nodes(op="get_attr"):
        graph.erase_node(node)
    module.delete_all_unused_submodules()
    module.recompile()
    return tensors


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
            with (
                _ending_the_run(),
                torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"),
            ):
                step()
    finally:
        main.wait_stream(side)
    return partial(_replay, graph, step)


def _replay(graph: torch.cuda.CUDAGraph, owner_of_its_tensors: Step) -> None:
    graph.replay()


@contextmanager
def _ending_the_run() -> Iterator[None]:
    """After a failed capture, torch's allocator and generator may still take it to be under way."""
    try:
        yield
    except torch.OutOfMemoryError:  # torch ends that capture in good order
        raise
    except RuntimeError as error:
        raise InputError(
            f"a step could not be captured as a CUDA graph ({error!s:.200}), and its process cannot "
            "be trusted to go on. Run again with --set resources.compile=false."
        ) from error


@contextmanager
def rewinding(update: Update) -> Iterator[dict[str, Tensor]]:
    """Undoes the steps taken inside. Gives a copy of the state that it will put back."""
    start = {name: tensor.clone() for name, tensor in _live(update).items()}
    try:
        yield start
    finally:
        for name, tensor in _live(update).items():
            tensor.copy_(start[name])
        update.learner.set_step(int(update.clock))


def _live(update: Update) -> dict[str, Tensor]:
    return update.learner.state() | {"clock": update.clock, "losses": update.losses}


def verified(update: Update, step: Step, record: Callable[[Step], Step] = capture) -> Step:
    """`record(step)`, or an error unless it does what the step does. The update is left as it was.

    Both run the same kernels from the same state, so a term that picks among near ties, as HFS
    does, picks alike in both.
    """

    def changes(step: Step) -> dict[str, Tensor]:
        with rewinding(update) as start:
            step()
            live = _live(update)
            moved = {n: (t - start[n]).float().nan_to_num(0, 0, 0) for n, t in live.items()}
        # Adam makes a whole step of a gradient that is only rounding, so of weights the length counts.
        return {n: t if n == "losses" or "exp_avg." in n else t.norm() for n, t in moved.items()}

    with rewinding(update):
        recorded = record(step)
    with rewinding(update):
        for _ in range(2):  # the second shows whether it follows the weights and the clock
            expected = changes(step)
            for name, found in changes(recorded).items():
                if (found - expected[name]).norm() > TOLERANCE * expected[name].norm() + 1e-6:
                    raise Untraceable(f"its replay changes {name} differently")
            recorded()
    return recorded
