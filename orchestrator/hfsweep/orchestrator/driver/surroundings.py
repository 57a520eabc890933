"""A run may be called from any program, and leaves that program's process as it found it."""

import os
import random
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

_one_at_a_time = threading.RLock()


@contextmanager
def surroundings_kept() -> Iterator[None]:
    with _one_at_a_time, torch.random.fork_rng(devices=[]):
        environment, hook = dict(os.environ), sys.excepthook
        python_state, numpy_state = random.getstate(), np.random.get_state()
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for name in os.environ.keys() - environment.keys():
                del os.environ[name]
            os.environ.update(environment)
            sys.excepthook = hook
            random.setstate(python_state)
            np.random.set_state(numpy_state)
            for number, handler in handlers.items():
                if signal.getsignal(number) != handler:
                    signal.signal(number, handler)
