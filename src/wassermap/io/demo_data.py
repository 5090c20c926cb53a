"""Writing the data of the demo."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from wassermap.errors import InputError
from wassermap.io.storage.atomic import atomic_write
from wassermap.io.write import table_text


def write_examples(folder: Path, texts: Mapping[str, str]) -> None:
    """Write each text under its name below `folder`, unless that would replace a user's file."""
    files = {folder / name: text.encode() for name, text in texts.items()}
    try:
        for path, data in files.items():
            if path.exists() and path.read_bytes() != data:
                raise InputError(f"{path} exists and is not the demo's. Choose another folder.")
        for path, data in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(path, durable=False) as file:
                file.write(data)
    except OSError as error:
        raise InputError(f"{folder} cannot be used ({error.strerror}). Choose another.") from None


def write_digits(folder: Path) -> Path:
    """Write scikit-learn's 8 x 8 digits as a table."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    table = pd.DataFrame(digits.data.astype(int), columns=digits.feature_names)
    table.insert(0, "id", [f"D{row:04d}" for row in range(1, len(table) + 1)])
    table.insert(1, "digit", digits.target)
    write_examples(folder, {"digits.csv": table_text(table)})
    return folder / "digits.csv"
