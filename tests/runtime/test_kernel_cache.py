"""An upgrade never runs old machine code, and an unchanged install compiles nothing."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import wassermap
from wassermap.runtime.kernel_cache import sources_of

PACKAGE = Path(wassermap.__file__).parent
KERNEL = """
from wassermap.helper import scaled
from wassermap.runtime.compiler import kernel

@kernel
def answer():
    return scaled(1)
"""
HELPER = """
from wassermap import (
    constants,
)
from wassermap.runtime.compiler import inlined

@inlined
def scaled(x):
    return constants.FACTOR * x
"""


@pytest.mark.parametrize("has_own_folder", [False, True], ids=["in the tree", "NUMBA_CACHE_DIR"])
def test_a_change_two_imports_away_is_compiled_once(tmp_path, has_own_folder):
    copy = tmp_path / "wassermap"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "sample.py").write_text(KERNEL)
    (copy / "helper.py").write_text(HELPER)
    environment = os.environ | {
        "PYTHONPATH": str(tmp_path),
        "PYTHONDONTWRITEBYTECODE": "1",
        "NUMBA_CACHE_DIR": str(tmp_path / "kernels") if has_own_folder else "",
    }

    def run(factor):
        (copy / "constants.py").write_text(f"FACTOR = {factor}")
        code = "from wassermap.sample import answer; print(answer(), len(answer.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-c", code], env=environment).split()

    assert run(2) == [b"2", b"0"]
    assert run(3) == [b"3", b"0"]
    (copy / "display.py").write_text("")  # which the kernel does not depend on
    assert run(3) == [b"3", b"1"]
    assert len(list(tmp_path.rglob("sample.*.nbc"))) == 1


def test_every_import_that_a_kernel_could_see_is_followed():
    for file in set(PACKAGE.rglob("*.py")):
        followed = {
            ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
                ".__init__"
            )
            for path in sources_of(file)
        }
        for node in ast.parse(file.read_text(encoding="utf-8")).body:
            if isinstance(node, ast.Import):
                assert not any(alias.name.startswith("wassermap.") for alias in node.names), file
            elif isinstance(node, ast.ImportFrom) and node.module.startswith("wassermap"):
                assert node.module in followed, file
