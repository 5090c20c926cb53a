"""The column of a sheet that holds the lots."""

import re
from collections.abc import Collection

from wassermap.errors import InputError
from wassermap.io.tables.column_roles import counts_rows, find_id
from wassermap.io.tables.table import Table
from wassermap.spectra.headings import names_id, names_lot
from wassermap.wording import listing

_ROW_NUMBERS = re.compile(r"|#|n[or°º]\.?|index|row|unnamed: 0|序号", re.IGNORECASE)


def lot_column(table: Table, lots: Collection[str], option: str) -> int:
    """The column that is named like an ID, unless the known `lots` stand in another."""
    usual = find_id(table, table.columns, table.columns)
    usual = table.columns[0] if usual is None else usual
    wanted = set(map(str.casefold, lots))

    def found(column: int) -> int:
        return len(wanted.intersection(map(str.casefold, table.text(column))))

    is_counting = counts_rows(table, usual) and not names_lot(table.names[usual])
    n_found = found(usual) if wanted else 0
    if not is_counting and 2 * n_found >= min(len(wanted), len(table)):
        return usual
    # Small whole numbers turn up in any column, so they need a name or a lack of other IDs.
    any_may = is_counting or not names_id(table.names[usual]) or not "".join(wanted).isdecimal()
    rivals = {
        j: found(j)
        for j in table.columns[:50]
        if j != usual
        and (any_may or names_id(table.names[j]))
        and (names_lot(table.names[j]) or not counts_rows(table, j))
        and 2 * len(set(table.text(j))) > len(table)
    }
    least = max(n_found * (1 if is_counting else 2), min(len(wanted), len(table)) / 2, 1)
    most = max([least, *rivals.values()])
    best = [j for j, n in rivals.items() if n == most]
    named = [j for j in best if names_id(table.names[j])]
    is_row_number = is_counting and _ROW_NUMBERS.fullmatch(table.names[usual])
    if best and not named and most == n_found and not is_row_number:
        best.append(usual)
    best = named or best
    if len({tuple(table.text(j)) for j in best}) > 1:
        titles = listing(f"'{table.title(j)}'" for j in best)
        raise InputError(f"{table.source}: each of {titles} could hold the lots. Give {option}.")
    if not best and is_row_number and 0 < n_found < len(wanted):
        raise InputError(
            f"{table.source}: '{table.title(usual)}' only counts the rows, and no other column "
            f"holds the lots ({listing(lots, 3)}). If it does name them, give {option}."
        )
    return best[0] if best else usual
