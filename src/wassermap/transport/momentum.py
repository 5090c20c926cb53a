"""Nesterov's momentum for the outer loops, whose plain steps are slow descents."""

import numpy as np

from wassermap.arrays import Floats


class Momentum:
    """It starts anew whenever a step turns against it (O'Donoghue and Candès 2015)."""

    def __init__(self) -> None:
        self._last: Floats | None = None
        self._run = 0

    def restart(self) -> None:
        self._last = None

    def ahead(self, reached: Floats, step: Floats | None = None) -> Floats:
        """Where to take the next step from. `step` led to `reached`, and may be weighted."""
        last, self._last = self._last, reached
        drift = None if last is None else reached - last
        if drift is None or (step is not None and np.vdot(step, drift) < 0):
            self._run = 0
            return reached
        self._run += 1
        drift *= self._run / (self._run + 3)
        drift += reached
        return drift
