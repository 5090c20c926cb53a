"""Maps of high-dimensional data, and the figures that judge them."""
