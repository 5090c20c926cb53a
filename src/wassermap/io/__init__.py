"""Reading and writing files: one reader per format, and one for every table."""
