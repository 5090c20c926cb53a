"""What is fitted to the lots. It imports `lots`.

The ranking `spaces`, the `chemistry` and the `limits` all start from a linear `projection`.
"""
