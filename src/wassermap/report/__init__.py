"""Results as plots, offline pages and text. It imports every package but `cli`.

Each `*_page` fills one of the `templates` in assets/. `plots` draws maps and spectra, and has what
the other figures share.
"""
