"""The data of the demo."""

from pathlib import Path

import pandas as pd
from sklearn.datasets import load_digits

from wassermap.errors import InputError
from wassermap.io.write import table_text, write_table


def write_digits(folder: Path) -> Path:
    """Write scikit-learn's 8 x 8 digits as a table, unless that would replace a user's file."""
    digits = load_digits()
    table = pd.DataFrame(digits.data.astype(int), columns=digits.feature_names)
    table.insert(0, "id", [f"D{row:04d}" for row in range(1, len(table) + 1)])
    table.insert(1, "digit", digits.target)
    path = folder / "digits.csv"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if path.exists() and path.read_bytes() != table_text(table).encode():
            raise InputError(f"{path} exists and is not the demo's. Choose another folder.")
    except OSError as error:
        raise InputError(f"{folder} cannot be used ({error.strerror}). Choose another.") from None
    write_table(table, path)
    return path
