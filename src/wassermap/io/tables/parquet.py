"""A Parquet file as a grid, so that its columns get their roles as those of any table do."""

from importlib import import_module
from pathlib import Path

from wassermap.extras import import_extra
from wassermap.io.tables.grid import Grid
from wassermap.spectra.axis import check_size

_CELLS_AT_ONCE = 500_000


def read_parquet_grid(path: Path) -> Grid:
    import_extra("pyarrow", "parquet", "Reading Parquet")
    grid = Grid(str(path), "\t")
    with path.open("rb") as stream:
        file = import_module("pyarrow.parquet").ParquetFile(stream)
        names = file.schema_arrow.names
        check_size(file.metadata.num_rows, len(names), str(path))
        # pandas stores its index last, though it names the rows.
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        order = sorted(range(len(names)), key=lambda j: names[j] not in index)
        header = ["" if names[j].startswith("__index_level_") else names[j] for j in order]
        grid.extend_by_values([header], 1)
        number = 2
        for batch in file.iter_batches(max(_CELLS_AT_ONCE // len(names), 1000)):
            columns = (batch.column(j).to_pylist() for j in order)
            grid.extend_by_values(list(zip(*columns, strict=True)), number)
            number += len(batch)
    return grid
