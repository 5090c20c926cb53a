"""wassermap demo"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from wassermap.cli.embed import embed
from wassermap.cli.shared import say


def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to put the files.")] = Path(
        "wassermap-demo"
    ),
) -> None:
    """Map 1,797 handwritten digits and write a page. Needs no download."""
    from wassermap.io.examples import write_digits

    digits = write_digits(folder)
    output, report = folder / "digits-map.csv", folder / "digits-map.html"
    say(f"Running: wassermap embed {digits} --label digit -o {output} --report {report}")
    embed(digits, label="digit", output=output, report=report)
