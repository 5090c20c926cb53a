"""The result among the columns of one scan's export, which may hold its dark and reference too."""

import re

from wassermap.io.tables.table import Table
from wassermap.spectra.headings import names_axis
from wassermap.spectra.units import quantity_in

_DARK = r"dark|dunkel|暗(?:电流|背景|光谱)?"
_REFERENCE = r"ref\.?|r[ée]f[ée]ren[cz]e?|white(?: ref\w*)?|background|blank|参比|参考|背景|白板"
_SAMPLE = r"sample|target|scope|raw|probe|样品"
_DEVIATION = (
    r"(?:standard|std?)[ ._]*dev\w*\.?|deviation|std|s\.?d\.?|sigma|error|uncertainty|标准差"
)
_DETAIL = r"(?:[ _.]*(?:signal|spectrum|counts?|data|intensity|[(\[].*[)\]]))*"


def _is(role: str, name: str) -> bool:
    return re.fullmatch(f"(?:{role}){_DETAIL}", name, re.IGNORECASE) is not None


def without_side_signals(table: Table, columns: list[int]) -> list[int]:
    """A column named Reference or SD may be a sample, unless the others show that it is none."""
    if len(columns) < 2:
        return columns
    names = {j: table.names[j] for j in columns}
    sides = [j for j in columns if _is(f"{_DARK}|{_REFERENCE}|{_DEVIATION}|pixel", names[j])]
    samples = [j for j in columns if _is(_SAMPLE, names[j])]
    rest = [j for j in columns if j not in {*sides, *samples}]
    absorbance = [j for j in rest if names[j].lower().startswith("absorbance")]
    results = [j for j in rest if quantity_in(names[j]) or _is("processed|corrected", names[j])]
    others = [j for j in rest if j not in results and not names_axis(names[j])]
    if len(absorbance) == 1:
        return absorbance
    if len(results) == 1 and (len(results) + len(others) < len(columns)):
        return results + [j for j in others if not re.search("correct|deviation", names[j], re.I)]
    if any(_is(_DARK, names[j]) for j in sides):
        return (rest if len(samples) == 1 else sorted(rest + samples)) or samples or columns
    return [j for j in columns if not _is_deviation_of_another(names[j], names)]


def _is_deviation_of_another(name: str, names: dict[int, str]) -> bool:
    match = re.fullmatch(rf"(.+?)[ _.(]+(?:{_DEVIATION})\)?", name, re.IGNORECASE)
    return bool(match and match[1] in names.values())
