"""A progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Report = Callable[[str, float], None]  # what is being done, and the share of all work finished


@contextmanager
def progress_bar(shown: bool) -> Iterator[Report]:
    """Yield a function that moves the bar. Off a terminal, the bar is one line at the end."""
    if not shown:
        yield lambda doing, share: None
        return

    from rich.console import Console  # slow to import, and most fits draw nothing
    from rich.progress import Progress, TimeElapsedColumn

    columns = *Progress.get_default_columns()[:-1], TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, redirect_stdout=False, redirect_stderr=False) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda doing, share: bar.update(task, description=doing, completed=share)
        bar.update(task, description="Done", completed=1)


_listener: ContextVar[Report | None] = ContextVar("listener", default=None)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Draw what this thread will `tell`, from however deep in a solver."""
    with progress_bar(True) as report:
        token = _listener.set(report)
        try:
            yield
        finally:
            _listener.reset(token)


def tell(doing: str, share: float) -> None:
    if report := _listener.get():
        report(doing, min(max(share, 0), 1))
