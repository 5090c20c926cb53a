"""Options and output that several commands share."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    import pandas as pd

    from wassermap.spectra.preprocessing.recipe import Recipe

PLOT_ENDINGS = (".png", ".pdf", ".svg")

FLAG = " "  # what --help shows as the value of an option that takes none

SamplesFile = Annotated[
    Path,
    typer.Argument(metavar="FILE", help="A table, an array file, a spectrum or a folder of them."),
]
Label = Annotated[str | None, typer.Option(metavar="NAME", help="The column of classes.")]
Features = Annotated[
    list[str] | None, typer.Option(metavar="NAMES", help="The columns to map; * matches anything.")
]
Standardize = Annotated[
    bool, typer.Option("--standardize", metavar=FLAG, help="Give all features the same spread.")
]
Seed = Annotated[int, typer.Option(metavar="N", min=0, help="The same seed gives the same map.")]

# Each option is a keyword of the library: its type, the word for its value, and its help.
READING = {
    "id_column": (str, "NAME", "The column that holds the IDs."),
    "drop": (list[str], "NAMES", "Columns to keep out of every result; * matches anything."),
    "meta": (Path, "FILE", "A sheet of metadata to join by ID."),
    "meta_sheet": (str, "NAME", "The sheet of the --meta workbook."),
    "meta_id": (str, "NAME", "The ID column of the --meta sheet."),
    "sheet": (str, "NAME", "The sheet of a workbook."),
    "array": (str, "NAME", "The matrix of an npz, MATLAB or h5ad file, such as X_pca."),
    "layout": (str, "rows|columns", "Where each sample lies."),
    "header": (bool, FLAG, "Whether a row names the columns."),
    "encoding": (str, "NAME", "The encoding of a text file, such as gbk."),
    "separator": (str, "MARK", "What separates cells: , ; | tab or space."),
    "decimal": (str, "MARK", "The decimal mark: . or ,"),
}
SPECTRA = {
    "unit": (str, "nm|um|cm-1", "The unit of the axis, if the files do not say."),
    "quantity": (str, "NAME", "absorbance, transmittance, reflectance or intensity, likewise."),
    "block": (str, "NAME", "The block of an OPUS file, such as reflectance."),
    "exclude": (list[str], "NAME", "Files of a folder to pass over; * matches anything."),
    "replicates": (str, "PATTERN", "How scans are named: '{id}_*' makes L1_a and L1_b one lot."),
    "average": (bool, FLAG, "Average the scans that share an ID."),
    "drop_flagged": (bool, FLAG, "Average without the scans that disagree with their lot."),
}
_RECIPE = {
    "recipe": (str, "NAME", "A preset: default (first derivative) or wtsne-paper."),
    "band": (list[str], "LOW-HIGH", "Keep a band, such as 1100-2400 or 4140-7500cm-1."),
    "absorbance": (bool, FLAG, "Convert transmittance or reflectance to absorbance."),
    "to_unit": (str, "nm|um|cm-1", "Convert the axis."),
    "resample": (float, "STEP", "Resample at this spacing."),
    "snv": (bool, FLAG, "Standard normal variate."),
    "msc": (bool, FLAG, "Multiplicative scatter correction."),
    "detrend": (int, "DEGREE", "Subtract a polynomial baseline."),
    "derivative": (int, "N", "Savitzky-Golay derivative; 0 only smooths."),
    "window": (int, "POINTS", "The Savitzky-Golay window (9)."),
    "order": (int, "DEGREE", "The Savitzky-Golay polynomial (2)."),
}
_PANELS: dict[str, dict[str, Any]] = {
    "Reading": READING,
    "Spectra": SPECTRA,
    "Preprocessing of spectra, in this order": _RECIPE,
}


def _parameter(panel: str, name: str, kind: Any, value: str, text: str) -> inspect.Parameter:
    flag = "--" + name.replace("_", "-")
    flags = {"header": ["--header/--no-header"], "id_column": [flag, "--id"]}.get(name, [flag])
    option = typer.Option(*flags, metavar=value, help=text, rich_help_panel=panel)
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options above. It receives them as `reading` and `recipe`."""
    return with_options(command, _PANELS)


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for plain tables, as `reading`."""
    options = {name: option for name, option in READING.items() if not name.startswith("meta")}
    return with_options(command, {"Reading": options})


def reads_sheet(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for a sheet of metadata, as `reading`."""
    names = ("id_column", "drop", "sheet", "encoding", "separator", "decimal")
    return with_options(command, {"Reading": {name: READING[name] for name in names}})


def with_options(
    command: Callable[..., None], panels: dict[str, dict[str, Any]]
) -> Callable[..., None]:
    own = inspect.signature(command).parameters

    @functools.wraps(command)
    def run(*arguments: Any, **given: Any) -> None:
        def take(names: Iterable[str]) -> dict[str, Any]:
            return {name: value for name in names if (value := given.pop(name, None)) is not None}

        given["reading"] = take([*READING, *SPECTRA])
        if "recipe" in own:
            given["recipe"] = _recipe(take(_RECIPE))
        command(*arguments, **given)

    parameters = [own[name] for name in own if name not in ("reading", "recipe")]
    for panel, options in panels.items():
        parameters += [_parameter(panel, name, *option) for name, option in options.items()]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _recipe(options: dict[str, Any]) -> "Recipe | None":
    if not options:
        return None
    from wassermap.spectra.preprocessing.recipe import Recipe

    if "band" in options:
        options["bands"] = options.pop("band")
    preset = options.pop("recipe", None)
    return Recipe.build(**options) if preset is None else Recipe.preset(preset, **options)


def say(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)


def check_paths(
    source: Path, reading: dict[str, Any], *outputs: tuple[Path | None, tuple[str, ...]]
) -> None:
    """Refuse, before any work, outputs that have the wrong ending or cannot be written."""
    from wassermap.io.read import input_files
    from wassermap.io.storage.atomic import check_outputs
    from wassermap.io.write import check_ending

    given = [(path, endings) for path, endings in outputs if path is not None]
    check_outputs([path for path, _ in given], input_files(source, reading.get("meta")))
    for path, endings in given:
        check_ending(path, endings)


def deliver(table: "pd.DataFrame", path: Path | None, *other_outputs: Path | None) -> None:
    """Write a table to its file, or else to standard output.

    A terminal is spared the table when the user asked for something else to look at.
    """
    from wassermap.io.write import table_text, write_table

    if path is not None:
        write_table(table, path)
        say(f"Wrote {path}")
    elif not (any(other_outputs) and sys.stdout.isatty()):
        typer.echo(table_text(table).encode(errors="replace"), nl=False)
