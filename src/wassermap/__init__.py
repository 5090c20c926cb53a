"""Fast optimal transport, Wasserstein maps, and substitutes from spectra."""

from importlib import import_module
from typing import Any

import lazy_loader

# The names stand in __init__.pyi, and load on first use, so that `import wassermap` costs little.
_public, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    globals()[name] = value = _public(name)
    return value
