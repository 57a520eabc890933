"""Work on many items in threads, for libraries that release the interpreter's lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")
THREADS = min(8, os.cpu_count() or 1)


def in_threads(function: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
    """Like `map`. Only a few items are in work at a time, so large ones do not fill the memory."""
    waiting: deque[Future[B]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > THREADS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
