"""wassermap distances"""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from typer import Exit

import wassermap as wm
from wassermap.cli import flags
from wassermap.cli.flags import option, output_file, switch
from wassermap.cli.output import check_paths, say
from wassermap.errors import InputError
from wassermap.progress import Report, progress_bar

_SECONDS_BETWEEN_LINES = 30


@flags.reads_data
def distances(
    file: Path = flags.SAMPLES,
    *,
    output: Path = output_file("The matrix, as npy, csv or tsv.", ...),
    shape: str | None = flags.SHAPE,
    cost: Path | None = flags.COST,
    p: float | None = flags.POWER,
    reg: float = option(
        "R", "The entropic regulariser; 0 is exact.", 0.0, rich_help_panel=flags.WASSERSTEIN
    ),
    label: str | None = flags.LABEL,
    features: list[str] | None = flags.FEATURES,
    jobs: int | None = flags.JOBS,
    scheduler: str | None = option("ADDRESS", "Or: the scheduler of a Dask cluster."),
    restart: bool = switch("--restart", "Discard the work of an unfinished run."),
    reading: dict[str, Any],
    recipe: flags.Preprocessing,
) -> None:
    """Find the Wasserstein distance between every two samples. Repeat the command to resume it.

    Example: wassermap distances images.npy --shape 28x28 -o distances.npy
    """
    from wassermap.io.transport.bin_positions import read_ground
    from wassermap.io.transport.distance_file import ENDINGS, check_sample_count, distance_file
    from wassermap.transport.pairwise.cluster import on_cluster
    from wassermap.transport.pairwise.job import Job

    if jobs is not None and scheduler is not None:
        raise InputError("Give --jobs or --scheduler, not both: a cluster uses all its workers.")
    check_paths(file, reading, output, table_endings=ENDINGS)
    check_paths(cost, {}, output, table_endings=ENDINGS)
    samples = wm.read_samples(file, label=label, features=features or (), recipe=recipe, **reading)
    check_sample_count(output, len(samples.ids))
    ground = read_ground(samples, shape, cost, p)
    job = Job.of(samples.values, reg=reg, **ground.keywords)
    say(*samples.summary(), ground.description)

    try:
        with distance_file(output, job, restart=restart) as making:
            say(making.summary())
            with ExitStack() as stack:
                if scheduler is not None:
                    say(f"Threads in the cluster: {stack.enter_context(on_cluster(scheduler))}.")
                making.compute(jobs, stack.enter_context(_progress()))
            making.finish(samples)
    except KeyboardInterrupt:
        say("Stopped. Repeat the command to go on from here.")
        raise Exit(130) from None
    say(f"Wrote {output}")


@contextmanager
def _progress() -> Iterator[Report]:
    """A bar on a terminal. A log gets a line for the first block, and then one now and then."""
    if sys.stderr.isatty():
        with progress_bar(True) as report:
            yield report
        return
    due = 0.0

    def log(doing: str, share: float) -> None:
        nonlocal due
        if time.monotonic() >= due or share == 1:
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            say(f"{share:.0%}: {doing}")

    yield log
