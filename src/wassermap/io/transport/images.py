"""Pictures as masses on a grid."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from wassermap.errors import InputError
from wassermap.io.guard import check_file, reading
from wassermap.transport.costs.clouds import MOST_POINTS

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".pgm", ".ppm")


def read_image(path: Path, *, invert: bool = False) -> np.ndarray:
    """Each pixel's brightness, or its darkness, times its opacity. A TIFF's pages are a volume."""
    check_file(path)
    with reading(path, "an image"), Image.open(path) as image:
        pages = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
        if (pixels := pages * image.width * image.height) > MOST_POINTS:
            raise InputError(
                f"{pixels:,} pixels are past the limit of {MOST_POINTS:,}. Scale it down."
            )
        frames = ImageSequence.Iterator(image) if pages > 1 else [image]
        grey, opacity = np.stack([_layers(ImageOps.exif_transpose(own)) for own in frames], axis=1)
    masses = (grey.max() - grey if invert else grey) * opacity
    if invert and not masses.any():  # a shape in one colour on a clear ground
        masses = opacity
    if not (masses.min() >= 0 and 0 < masses.sum() < np.inf):
        raise InputError(
            f"{path}: brightness is mass, so it must be finite, not negative, and not all black. "
            "For dark shapes, give --invert."
        )
    return masses if pages > 1 else masses[0]


def _layers(image: Image.Image) -> np.ndarray:
    if image.mode[0] in "IF":  # more than 8 bits
        return np.stack([np.asarray(image, float), np.ones(image.size[::-1])])
    coloured = image.convert("RGBA")
    return np.stack(
        [np.asarray(coloured.convert("F"), float), np.asarray(coloured.getchannel("A")) / 255]
    )
