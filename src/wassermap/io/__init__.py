"""Files in and out. It imports `spectra`, and for one of its parts `transport`.

`read` takes a `folder` or `one_file`, which picks among `formats` and `tables`, and gives spectra,
or `samples` after their `preparation`. A `metadata_sheet` is joined to them. `write` goes through
`storage`. All share the `options`, the meaning of `cells`, and the limits in `guard`.
"""
