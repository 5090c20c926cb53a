"""pandas, imported at its first use. That takes longer than reading a folder of 2,000 scans."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["Frame", "pd"]


class _Pandas:
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("pandas"), name)


if TYPE_CHECKING:
    import pandas as pd
else:
    pd = _Pandas()


type Frame = pd.DataFrame  # for dataclasses, which evaluate their annotations
