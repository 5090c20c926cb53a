"""wassermap place"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import wassermap as wm
from wassermap.cli import flags
from wassermap.cli.flags import argument, option, output_file
from wassermap.cli.output import check_paths, deliver, say, show_map
from wassermap.errors import InputError
from wassermap.wording import count, listing


@flags.reads_new_data
def place(
    saved: Path = argument("MAP", "A map that wassermap embed --save wrote."),
    file: Path = flags.SAMPLES,
    *,
    output: Path | None = output_file("The new samples' coordinates, as csv, tsv or xlsx."),
    report: Path | None = flags.PAGE,
    plot: Path | None = flags.PLOT,
    extend: Path | None = option("NEW_MAP", "Refit with the new samples, and save that map."),
    metric: str | None = option("FILE.py:NAME", "The metric's function, if the map had one."),
    hide_features: bool = flags.HIDE_FEATURES,
    jobs: int | None = flags.JOBS,
    reading: dict[str, Any],
) -> None:
    """Place new samples in a saved map, and mark those that are unlike all of its own.

    Example: wassermap place map.wmm new.csv -o placed.csv --report map.html
    """
    from wassermap.maps.saved import FITTED, UNLIKE, place_samples, samples_of

    check_paths(file, reading, output, page=report, plot=plot, saved_map=extend)
    check_paths(saved, {}, output, page=report, plot=plot, saved_map=extend)
    model = wm.load_map(saved, metric=metric and flags.metric_named(metric))
    model.set_params(n_jobs=jobs, verbose=sys.stderr.isatty())
    old = samples_of(model, str(saved))
    new = wm.read_samples(file, like=old, **reading)
    say(*new.summary())
    try:
        placed = place_samples(model, old, new, extend=extend is not None)
    except ValueError as error:
        raise InputError(f"{file} cannot be placed in {saved}: {error}") from None

    unlike = placed.samples.ids[placed.rows(UNLIKE)]
    say(
        f"{len(unlike):,} of {count(len(new.ids), 'new sample')} are more isolated than 99% of the "
        f"map's own{f': {listing(unlike)}' if len(unlike) else ''}. By chance, 1% would be."
    )
    if len(unlike) and extend is None:
        say("Their positions say little. --extend gives a new kind its own room.")
    table = placed.samples.map_table(placed.embedding)
    deliver(table if extend else table[~placed.rows(FITTED)], output, report, plot, extend)
    if extend is not None:
        placed.model.save(extend)
        say(f"Wrote {extend}")
    shown = replace(placed.samples, label=placed.kind)
    page = {"method": f"{count(len(new.ids), 'sample')} of {file.resolve().name} added"}
    options = {"marked": placed.rows(UNLIKE), "features": not hide_features}
    show_map(shown, placed.embedding, plot, report, **page, **options)
