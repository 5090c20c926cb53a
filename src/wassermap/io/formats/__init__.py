"""A reader for each format that is no table; `one_file` lists them. It imports `tables`."""
