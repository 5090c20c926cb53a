"""wassermap demo"""

import shlex
from pathlib import Path

from typer import Argument, Exit

from wassermap.cli.output import say

_FOLDER = Argument(Path("wassermap-demo"), metavar="[DIR]", help="Where to put the files.")


def demo(folder: Path = _FOLDER) -> None:
    """Map handwritten digits, and find substitutes among simulated lots. Needs no download.

    Example: wassermap demo my-demo
    """
    from wassermap.io.demo_data import write_digits
    from wassermap.library.simulated import PROPERTIES, write_example

    folder = folder.absolute() if str(folder).startswith("-") else folder
    digits = write_digits(folder)
    lots = write_example(folder / "simulated-lots")
    map_page = folder / "digits-map.html"
    panel_page = lots / "panel.html"
    _run("embed", digits, label="digit", output=folder / "digits-map.csv", report=map_page)

    library = lots / "lots.wml"
    if library.exists():
        _run("library", "info", library)
    else:
        sheet = {"meta": lots / "lots.csv", "label": "origin", "properties": ",".join(PROPERTIES)}
        _run("library", "build", lots / "scans", replicates="{id}_*", **sheet, output=library)
    outputs = {"output": lots / "hits.csv", "report": panel_page}
    _run("substitute", library, "L007", where="stock_kg>=200", blend=3, **outputs)
    _run("substitute", library, lots / "new-scans", output=lots / "new-hits.csv")
    _run("classify", library, lots / "new-scans", output=lots / "origins.csv")
    say("", f"Now open {map_page} and {panel_page} in a web browser.")


def _run(*arguments: object, **options: object) -> None:
    """Show a command as it would be typed, and run it."""
    from wassermap.cli import app

    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    words = [str(word) for word in (*arguments, *flags)]
    say("", f"Running: wassermap {shlex.join(words)}")
    if status := app(words, prog_name="wassermap", standalone_mode=False):  # as after a Ctrl-C
        raise Exit(status)
