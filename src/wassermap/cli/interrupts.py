"""Ending a command on Ctrl-C, `kill` or a closed terminal, so that its unfinished files go."""

import _thread
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")
_STATUS = 130


@contextmanager
def interruptible() -> Iterator[None]:
    """Turn each of these signals into a KeyboardInterrupt, and that into a quiet exit."""
    is_interrupted = False

    def interrupt(number: int, frame: object) -> None:
        nonlocal is_interrupted
        if not is_interrupted:
            is_interrupted = True
            threading.Thread(target=_insist, daemon=True).start()
        elif number == signal.SIGTERM and sys.exception() is not None:
            return  # the command is clearing up
        raise KeyboardInterrupt

    known = [getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)]
    heeded = [number for number in known if signal.getsignal(number) != signal.SIG_IGN]  # nohup
    for number in heeded:
        signal.signal(number, interrupt)
    sys.unraisablehook = _report_unless_interrupt
    try:
        yield
    except BaseException:
        if is_interrupted:  # an import or a file's reader may have made another error of it
            sys.exit(_STATUS)
        raise
    finally:
        for number in heeded:
            signal.signal(number, signal.SIG_DFL)


def _insist() -> None:
    """An exception can get lost, above all in the callbacks from C that Numba's compiler makes."""
    while True:
        time.sleep(0.2)
        _thread.interrupt_main(signal.SIGTERM)


def _report_unless_interrupt(unraisable: Any) -> None:
    if unraisable.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(unraisable)
