"""The command line: a module for each command, with their shared `flags` and `output`.

It may import every package, but does so only when a command runs, so that --help is instant.
"""

import atexit
import gc
import io
import sys

import typer

import wassermap
from wassermap.cli.classify import classify
from wassermap.cli.compare import compare
from wassermap.cli.convert import convert
from wassermap.cli.demo import demo
from wassermap.cli.distances import distances
from wassermap.cli.embed import embed
from wassermap.cli.interrupts import interruptible
from wassermap.cli.library import library
from wassermap.cli.place import place
from wassermap.cli.substitute import substitute
from wassermap.cli.transport import transport
from wassermap.errors import ConvergenceError, InputError, MissingExtraError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(demo)
app.command(no_args_is_help=True)(embed)
app.command(no_args_is_help=True)(place)
app.command(no_args_is_help=True)(compare)
app.command(no_args_is_help=True)(convert)
app.add_typer(library, name="library")
app.command(no_args_is_help=True)(substitute)
app.command(no_args_is_help=True)(classify)
app.command(no_args_is_help=True)(transport)
app.command(no_args_is_help=True)(distances)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"wassermap {wassermap.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """Optimal transport, maps of high-dimensional data, and substitutes from spectra.

    Example: wassermap demo
    """


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Without `arguments`, it is that of the process, which is then ours to tune."""
    if arguments is not None:
        _run(arguments)
        return
    # Imports create many objects that live to the end, and searching them for garbage,
    # on the way and at exit, would slow every short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a western console has no Chinese
        sys.stdout.reconfigure(errors="backslashreplace")
    with interruptible():
        _run(None)


def _run(arguments: list[str] | None) -> None:
    try:
        app(arguments, prog_name="wassermap")
    except (InputError, ConvergenceError, MissingExtraError) as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: there is not enough memory. Use fewer samples or features.")
