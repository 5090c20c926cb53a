"""Ending a command on Ctrl-C, `kill` or a closed terminal, so that its unfinished files go."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")
_STATUS = 130


@contextmanager
def interruptible() -> Iterator[None]:
    """Turn each of these signals into a KeyboardInterrupt, and that into a quiet exit."""
    is_interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        raise KeyboardInterrupt

    known = [getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)]
    heeded = [number for number in known if signal.getsignal(number) != signal.SIG_IGN]  # nohup
    for number in heeded:
        signal.signal(number, interrupt)
    sys.unraisablehook = _interrupt_again
    try:
        yield
    except BaseException:
        if is_interrupted:  # an import or a file's reader may have made another error of it
            sys.exit(_STATUS)
        raise
    finally:
        for number in heeded:
            signal.signal(number, signal.SIG_DFL)


def _interrupt_again(unraisable: Any) -> None:
    """Python drops an exception inside a callback from C, and Numba's compiler makes many."""
    if unraisable.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(unraisable)
        return
    # SIGINT may be ignored, as it is in a background job.
    timer = threading.Timer(0.02, _thread.interrupt_main, [signal.SIGTERM])
    timer.daemon = True
    timer.start()
