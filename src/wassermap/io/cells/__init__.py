"""What the text of cells means. `column_types` gives a column its type, by `numbers` and `dates`.

Readers, filters and updates all ask here. It imports nothing else of `io`.
"""
