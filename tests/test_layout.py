"""The rules of docs/architecture.md."""

import ast
import subprocess
import sys
from pathlib import Path

import wassermap as wm

SOURCE = Path(wm.__file__).parent
PACKAGES = ["cli", "report", "library", "evaluate", "io", "spectra", "maps", "nn", "transport"]
FRONT_DOORS = {SOURCE / "__init__.py", SOURCE / "__main__.py"}


def depth(module):
    """0 for the command line, which alone may use `wassermap` itself; greatest at the top level."""
    _, _, inside = module.partition(".")
    package = inside.partition(".")[0] or "cli"
    return PACKAGES.index(package) if package in PACKAGES else len(PACKAGES)


def imported_modules(path):
    """Those of wassermap that a file imports anywhere, inside functions too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            for alias in node.names:
                is_exported = node.module == "wassermap" and alias.name in wm.__all__
                yield "wassermap" if is_exported else f"{node.module}.{alias.name}"


def test_imports_point_down():
    edges = [
        (".".join(path.relative_to(SOURCE.parent).with_suffix("").parts), module)
        for path in set(SOURCE.rglob("*.py")) - FRONT_DOORS
        for module in imported_modules(path)
        if module.partition(".")[0] == "wassermap"
    ]
    assert len(edges) > 100
    assert [(user, used) for user, used in edges if depth(used) < depth(user)] == []


def test_every_package_has_its_place():
    assert {path.parent.name for path in SOURCE.glob("*/__init__.py")} <= {*PACKAGES, "lanes"}


def test_importing_wassermap_loads_nothing_else():
    script = "import sys, wassermap; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [name for name in loaded if name.startswith(("wassermap.", "numpy"))] == []
