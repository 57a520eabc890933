"""A loss term that holds training back on Ray, so that no fault comes too late on any machine."""

import os
import time
from pathlib import Path

from hfsweep.trainer import Term


class Held(Term):
    """While the file at $GATE exists, a worker waits for `seconds` at each step from the third on."""

    seconds: float = 0.5

    def loss(self, batch):
        if "RAY_JOB_ID" in os.environ and batch.step >= 2:
            gate, until = Path(os.environ["GATE"]), time.monotonic() + self.seconds
            (gate.parent / "held").touch()
            while gate.exists() and time.monotonic() < until:
                time.sleep(0.05)
        return 0 * batch.kl
