"""How a result shows in a terminal or a notebook."""

from collections.abc import Iterable
from dataclasses import fields
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from wassermap.runtime.process import shared

if TYPE_CHECKING:
    import pandas as pd

_MOST_ROWS, _MOST_COLUMNS, _MOST_LINES = 20, 30, 20


def summary(result: Any) -> str:
    """A dataclass's repr with six digits, and with no more of a long array than its ends."""

    def short(value: Any) -> str:
        if isinstance(value, np.ndarray):
            return np.array2string(value, precision=6, separator=", ", threshold=6, edgeitems=2)
        return f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)

    shown = (f"{f.name}={short(getattr(result, f.name))}" for f in fields(result) if f.repr)
    return f"{type(result).__name__}({', '.join(shown)})"


@shared
def _true_widths() -> Any:
    import pandas as pd

    return pd.option_context("display.unicode.east_asian_width", True)


def aligned(table: pd.DataFrame, *, index: bool = False) -> str:
    """The table as text, in which Chinese characters keep the columns straight."""
    with _true_widths():
        return table.to_string(index=index)


def card(title: str, lines: Iterable[str] = (), table: pd.DataFrame | None = None) -> str:
    """HTML of a title, a table and sentences. It sets no colours, so it suits every theme."""
    lines = list(lines)
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"... and {len(lines) - _MOST_LINES:,} more lines."]
    parts = [f"<p><b>{escape(title)}</b></p>"]
    if table is not None and table.size:
        parts.append(f'<div style="overflow-x: auto">{_table(table)}</div>')
    parts += [f'<p style="margin: 0.3em 0">{escape(line)}</p>' for line in lines]
    # Without these classes, Jupyter would typeset a user's text between two $ as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _table(table: pd.DataFrame) -> str:
    html = table.to_html(
        index=table.index.name is not None,
        index_names=False,
        max_rows=_MOST_ROWS if len(table) <= _MOST_ROWS else _MOST_ROWS // 2,
        max_cols=_MOST_COLUMNS,
        float_format=_number,
        na_rep="",
        border=0,
    )
    return html.replace("<td>&lt;NA&gt;</td>", "<td></td>")  # which `na_rep` does not reach


def _number(value: float) -> str:
    return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
