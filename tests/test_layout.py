"""The rules of docs/architecture.md."""

import ast
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import wassermap as wm

SOURCE = Path(wm.__file__).parent
MODULES = [path for path in SOURCE.rglob("*.py") if not path.name.startswith("__")]

# Each package's children, from the top. One may import only those after it.
ORDER = {
    "": "cli report library evaluate maps io spectra nn transport display progress extras "
    "wording parameters arrays runtime errors",
    "library": "library wml_file summary upkeep search fitting contents backtest models lots "
    "simulated",
    "io": "transport demo_data read preparation metadata_sheet folder folder_listing alike_scans "
    "one_file formats write tables storage samples options cells guard",
    "maps": "saved scanpy_maps baselines wmap wtsne tsne estimator wmm_file fitted quality "
    "datasets layout graph neighbours metrics pca method checks",
    "transport": "pairwise barycenters gromov sliced front_doors tensors earlier_results gradients "
    "dispatch exact quantiles entropic momentum problem costs result arguments",
    "transport.tensors": "tensor_results sliced_autograd line_autograd fixed_points operators "
    "on_device on_cpu relaxed_terms exact_arcs device unit_weights point_distances tensor_inputs",
}


def imported_modules(path):
    """Those of wassermap that a file imports anywhere, inside functions too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("package", ORDER)
def test_imports_point_down(package):
    folder, order = SOURCE.joinpath(*package.split(".")), ORDER[package].split()
    children = {path.relative_to(folder).parts[0] for path in MODULES if folder in path.parents}
    assert {child.removesuffix(".py") for child in children} == set(order)

    prefix = f"wassermap.{package}.".replace("..", ".")
    edges = {
        (path.relative_to(folder).with_suffix("").parts[0], module[len(prefix) :].split(".")[0])
        for path in MODULES
        for module in imported_modules(path)
        if folder in path.parents and module.startswith(prefix)
    }
    assert len(edges) > len(order)
    assert [(user, used) for user, used in edges if used not in order[order.index(user) :]] == []


def test_only_the_command_line_uses_the_front_door():
    users = {path.parent.name for path in MODULES if "wassermap" in imported_modules(path)}
    assert users == {"cli"}


def test_a_listing_is_short_and_names_are_not_used_twice():
    for package in SOURCE.rglob("__init__.py"):
        assert sum(path.parent == package.parent for path in MODULES) <= 13, package
        assert ast.get_docstring(ast.parse(package.read_text(encoding="utf-8"))), package
    names = Counter(path.name for path in MODULES if path.parent.name != "cli")
    assert [name for name, count in names.items() if count > 1] == []


def test_importing_wassermap_loads_nothing_else():
    script = "import sys, wassermap; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [name for name in loaded if name.startswith(("wassermap.", "numpy"))] == []
