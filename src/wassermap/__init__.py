"""Fast Wasserstein maps of high-dimensional data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wassermap.errors import InputError as InputError
    from wassermap.maps.quality import MapQuality as MapQuality
    from wassermap.maps.quality import map_quality as map_quality
    from wassermap.maps.tsne import TSNE as TSNE
    from wassermap.maps.wtsne import WtSNE as WtSNE

# Each name is imported on first use, so that `import wassermap` costs nothing.
_HOMES = {
    "InputError": "errors",
    "MapQuality": "maps.quality",
    "TSNE": "maps.tsne",
    "WtSNE": "maps.wtsne",
    "map_quality": "maps.quality",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
