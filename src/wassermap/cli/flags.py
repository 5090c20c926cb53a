"""The arguments and options that several commands share, and a short way to declare one."""

from collections.abc import Callable, Collection, Iterable
from functools import partial, wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from wassermap.errors import InputError

if TYPE_CHECKING:
    from wassermap.spectra.preprocessing.recipe import Recipe

Command = Callable[..., None]
type Preprocessing = Recipe | None
FLAG = " "  # what --help shows as the value of an option that takes none
WASSERSTEIN = "Wasserstein distance"


def argument(value: str, text: str) -> Any:
    return typer.Argument(metavar=value, help=text)


def option(value: str, text: str, default: Any = None, *names: str, **settings: Any) -> Any:
    """--help shows the word `value`, and `text`. With the default `...`, it must be given."""
    return typer.Option(default, *names, metavar=value, help=text, **settings)


def switch(name: str, text: str) -> Any:
    return option(FLAG, text, False, name)


def output_file(text: str, default: Any = None, value: str = "FILE") -> Any:
    return option(value, text, default, "--output", "-o")


SAMPLES = argument("FILE", "A table, an array file, a spectrum or a folder of them.")
LIBRARY = argument("LIBRARY", "The library's file.")
SCANS = argument("SPECTRA", "A file of spectra, or a folder of scans.")
RESULT = output_file("The result, as csv, tsv or xlsx.")
LABEL = option("NAME", "The column of classes.")
FEATURES = option("NAMES", "The columns to map; * matches anything.")
STANDARDIZE = switch("--standardize", "Give all features the same spread.")
PAGE = option("FILE", "An interactive page, as html.")
PLOT = option("FILE", "A figure, as png, pdf or svg.")
HIDE_FEATURES = switch("--hide-features", "Keep the features' values out of the page.")
METRIC = option(
    "NAME",
    "euclidean, cosine, correlation, manhattan, hamming, jaccard, hellinger, wasserstein, "
    "precomputed, or a Numba function as FILE.py:NAME.",
    "euclidean",
)
SEED = option("N", "The same seed gives the same map.", 0, min=0)
JOBS = option("N", "Threads to use; by default every core.")
SHAPE = option("ROWSxCOLUMNS", "The samples are images.", rich_help_panel=WASSERSTEIN)
COST = option("FILE", "Or: a table of distances between bins.", rich_help_panel=WASSERSTEIN)
POWER = option("P", "The power of the distance (1).", None, "--p", rich_help_panel=WASSERSTEIN)

# Each option is a keyword of the library: its type, the word for its value, and its help.
_READING = {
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
    "dates": (str, "dmy|mdy|ymd", "The order in dates such as 01/02/2030."),
}
_GAPS_AND_TEXT = {
    "fill_gaps": (bool, FLAG, "Give an empty cell its column's median."),
    "encode": (list[str], "NAMES", "Text columns to map too; * is all but the label."),
}
_SPECTRA = {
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
    "Reading": _READING,
    "Gaps and text": _GAPS_AND_TEXT,
    "Spectra": _SPECTRA,
    "Preprocessing of spectra, in this order": _RECIPE,
}


def _parameter(panel: str, name: str, kind: Any, value: str, text: str) -> Parameter:
    flag = "--" + name.replace("_", "-")
    flags = {"header": ["--header/--no-header"], "id_column": [flag, "--id"]}.get(name, [flag])
    default = option(value, text, None, *flags, rich_help_panel=panel)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind | None)


def _with_options(names: Collection[str], command: Command) -> Command:
    """Give a command these of the options above. It receives them as `reading` and `recipe`."""
    own = signature(command).parameters

    @wraps(command)
    def run(*arguments: Any, **given: Any) -> None:
        def take(names: Iterable[str]) -> dict[str, Any]:
            return {name: value for name in names if (value := given.pop(name, None)) is not None}

        given["reading"] = take([*_READING, *_GAPS_AND_TEXT, *_SPECTRA])
        if "recipe" in own:
            given["recipe"] = _recipe(take(_RECIPE))
        command(*arguments, **given)

    parameters = [own[name] for name in own if name not in ("reading", "recipe")]
    for panel, options in _PANELS.items():
        parameters += [_parameter(panel, name, *options[name]) for name in options if name in names]
    vars(run)["__signature__"] = Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


reads_data = partial(_with_options, {*_READING, *_SPECTRA, *_RECIPE})
reads_features = partial(_with_options, {*_READING, *_GAPS_AND_TEXT, *_SPECTRA, *_RECIPE})
reads_new_data = partial(_with_options, {*_READING, *_SPECTRA, "fill_gaps"})
# A library brings its own recipe. It averages by itself, and so learns the noise between scans.
reads_scans = partial(_with_options, {*_READING, *_SPECTRA} - {"average"})
reads_tables = partial(_with_options, {*_READING} - {"meta", "meta_sheet", "meta_id", "dates"})
reads_sheet = partial(
    _with_options, {"id_column", "drop", "sheet", "encoding", "separator", "decimal", "dates"}
)


def metric_named(text: str) -> Any:
    """The name itself, or for FILE.py:NAME that function of the user's file."""
    file, _, name = text.rpartition(":")
    if not file.endswith(".py"):
        return text
    from runpy import run_path

    try:
        return run_path(file)[name]
    except Exception as error:
        raise InputError(f"The function '{name}' cannot be taken from {file}: {error!r}") from None


def _recipe(options: dict[str, Any]) -> Preprocessing:
    if not options:
        return None
    from wassermap.spectra.preprocessing.recipe import Recipe

    if "band" in options:
        options["bands"] = options.pop("band")
    preset = options.pop("recipe", None)
    return Recipe.build(**options) if preset is None else Recipe.preset(preset, **options)
