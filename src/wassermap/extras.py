"""Importing the packages that only an extra installs."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from wassermap.errors import MissingExtraError


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """The top-level `module`, or an error that says how to install it for this `purpose`."""
    if find_spec(module) is None:
        raise MissingExtraError(
            f"{purpose} needs {module}, which is not installed. In wassermap's folder, "
            f'run: pip install ".[{extra}]"'
        )
    return import_module(module)
