"""How a result shows in a notebook."""

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_MOST_ROWS, _MOST_COLUMNS, _MOST_LINES = 20, 30, 20


def card(title: str, lines: Iterable[str] = (), table: "pd.DataFrame | None" = None) -> str:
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


def _table(table: "pd.DataFrame") -> str:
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
