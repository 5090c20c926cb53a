"""Give one photograph the colours of another, by exact transport between all their pixels.

Takes two image files, or else scikit-learn's two samples. Writes colours.png to the current folder.
"""

import sys

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

import wassermap as wm

given = [np.asarray(Image.open(path).convert("RGB")) for path in sys.argv[1:3]]
source, palette = given or load_sample_images().images

result = wm.solve_sample(source.reshape(-1, 3), palette.reshape(-1, 3), verbose=True)
recoloured = result.barycentric_map().round().astype(np.uint8).reshape(source.shape)
print(f"A pixel's colour moved by {np.sqrt(result.cost):.1f} of 255, as a root mean square.")

height, width, _ = source.shape
fitted = np.asarray(Image.fromarray(palette).resize((width, height)))
Image.fromarray(np.hstack([source, fitted, recoloured])).save("colours.png")
