"""Each `fold` scores the spaces on held-out lots, and `selection` picks. It imports `models`."""
