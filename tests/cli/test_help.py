import re
import shlex
import subprocess
import sys

import pytest
import typer

from wassermap.cli import app


def commands(command, *path):
    yield pytest.param(path, command, id=" ".join(path) or "wassermap")
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, *path, name)


@pytest.mark.parametrize(("path", "command"), list(commands(typer.main.get_command(app))))
def test_each_help_has_an_example_that_the_command_accepts(run, path, command):
    assert "Example: wassermap " in re.sub(r"\x1b\[[\d;]*m", "", run(*path, "--help").out)
    example = re.search(r"Example: wassermap (.*)", command.help)[1]
    words = shlex.split(example)
    assert tuple(words[: len(path)]) == path
    command.make_context("wassermap", words[len(path) :])  # raises if they cannot be parsed


def test_help_imports_no_numerical_library():
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
        "from wassermap.cli import main; main(['embed', '--help'])"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "wassermap.cli.embed" in loaded
    assert "numpy" not in loaded
