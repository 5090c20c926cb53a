"""wassermap distances"""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from wassermap.cli import shared
from wassermap.cli.shared import FLAG, check_paths, reads_data, say
from wassermap.progress import Report, progress_bar

if TYPE_CHECKING:
    from wassermap.spectra.preprocessing.recipe import Recipe

_PANEL = "Wasserstein distance"
_SECONDS_BETWEEN_LINES = 30

Shape = Annotated[
    str | None,
    Option(metavar="ROWSxCOLUMNS", help="The samples are images.", rich_help_panel=_PANEL),
]
Cost = Annotated[
    Path | None,
    Option(metavar="FILE", help="Or: a table of distances between bins.", rich_help_panel=_PANEL),
]
Power = Annotated[
    float | None,
    Option("--p", metavar="P", help="The power of the distance (1).", rich_help_panel=_PANEL),
]


@reads_data
def distances(
    file: shared.SamplesFile,
    *,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="The matrix, as npy, csv or tsv.")
    ],
    shape: Shape = None,
    cost: Cost = None,
    p: Power = None,
    reg: Annotated[
        float,
        Option(metavar="R", help="The entropic regulariser; 0 is exact.", rich_help_panel=_PANEL),
    ] = 0.0,
    label: shared.Label = None,
    features: shared.Features = None,
    jobs: Annotated[
        int | None, Option(metavar="N", help="Threads to use; by default every core.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Or: the scheduler of a Dask cluster.")
    ] = None,
    restart: Annotated[
        bool, Option("--restart", metavar=FLAG, help="Discard the work of an unfinished run.")
    ] = False,
    reading: dict[str, Any],
    recipe: "Recipe | None",
) -> None:
    """Find the Wasserstein distance between every two samples. Repeat the command to resume it.

    Example: wassermap distances images.npy --shape 28x28 -o distances.npy
    """
    import wassermap as wm
    from wassermap.io.transport.bin_positions import read_ground
    from wassermap.io.transport.distance_file import ENDINGS, check_sample_count, distance_file
    from wassermap.transport.pairwise.cluster import on_cluster
    from wassermap.transport.pairwise.job import Job

    if jobs is not None and scheduler is not None:
        raise wm.InputError("Give --jobs or --scheduler, not both: a cluster uses all its workers.")
    check_paths(file, reading, (output, ENDINGS))
    if cost is not None:
        check_paths(cost, {}, (output, ENDINGS))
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
