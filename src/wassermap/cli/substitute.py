"""wassermap substitute"""

import os
import sys
from pathlib import Path
from typing import Any

import wassermap as wm
from wassermap.cli import flags
from wassermap.cli.flags import argument, option
from wassermap.cli.output import check_paths, deliver, say, show
from wassermap.errors import InputError


@flags.reads_scans
def substitute(
    file: Path = flags.LIBRARY,
    targets: list[str] = argument("TARGET...", "IDs of lots, or one file or folder of new scans."),
    *,
    k: int = option("N", "How many lots to list.", 5, "-k"),
    where: list[str] | None = option(
        "FILTER", 'Such as "origin=Yunnan" or "stock>=100"; repeatable.'
    ),
    within: list[str] | None = option("TOLERANCE", "Such as protein=0.5 or fat=10%; repeatable."),
    max_distance: float | None = option("D", "The greatest distance that counts as close."),
    blend: int | None = option("N", "Also find a blend of up to N lots: 2 or 3."),
    output: Path | None = flags.RESULT,
    blend_output: Path | None = option("FILE", "The blends, as a table."),
    left_out: Path | None = option("FILE", "Every nearer lot left out and why, as a table."),
    report: Path | None = option("FILE", "A page for the tasting panel, as html."),
    reading: dict[str, Any],
) -> None:
    """Find the lots that could replace a lot of the library, or a newly scanned one.

    Example: wassermap substitute lots.wml L007 --where "stock>=200" --report panel.html
    """
    from wassermap.io.options import dropping
    from wassermap.report.findings_text import search_notes, search_text

    library = wm.Library.load(file)
    scans = _scans_named(targets, list(library.spectra.ids))
    if scans is None and (options := [name for name in reading if name != "drop"]):
        raise InputError(
            f"--{options[0].replace('_', '-')} says how to read new scans, but the target is a lot "
            "of the library. Leave it out. To bring in a newer spreadsheet, use: "
            "wassermap library update"
        )
    check_paths(file, {}, output, blend_output, left_out, page=report)
    check_paths(scans, reading, output, blend_output, left_out, page=report)
    with dropping(reading.pop("drop", ()), scans or file) as drop:
        search = library.search(
            targets if scans is None else library.read_scans(scans, drop=drop, **reading),
            k=k,
            where=where or (),
            within=within or (),
            max_distance=max_distance,
            blend=3 if blend is None and blend_output else blend,
            drop=drop,
        )
    if scans is not None:
        say(*search.targets.lots.spectra.notes)
    if not sys.stdout.isatty():
        say(*search_notes(search))
    show(search.hits(), output, lambda: search_text(search))
    if blend_output is not None:
        deliver(search.blends(), blend_output)
    if left_out is not None:
        deliver(search.left_out(), left_out)
    if report is not None:
        wm.write_panel_page(report, search, library_name=file.name)
        say(f"Wrote {report}. Open it in a web browser.")


def _scans_named(targets: list[str], ids: list[str]) -> Path | None:
    """The file or folder that the target names, unless it is the ID of a lot."""
    path = Path(targets[0]).expanduser()
    if targets[0] in ids or not (os.path.lexists(path) or path.suffix[1:].isalpha()):
        return None
    if len(targets) > 1:
        raise InputError("Give one file of new scans, or put the files in a folder and give that.")
    return path
