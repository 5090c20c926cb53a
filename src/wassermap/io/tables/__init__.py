"""From cells to samples. It imports `samples`, `options` and `guard`.

`delimited` or `workbook` gives a `grid`. `header_row` and `trimming` cut the `table` out of it,
which `orientation` and `column_roles` read as spectra or samples. `numbers` parses the cells.
"""
