"""From cells to samples. It imports `samples`, `options`, `cells` and `guard`.

`delimited`, `workbook` or `parquet` gives a `grid`. `header_row`, `trimming` and `summary_rows` cut
the `table` out of it, which `orientation` and `column_roles` read as spectra or samples.
"""
