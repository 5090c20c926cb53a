"""Simulated near-infrared scans of dried leaf, for the demo, tests and benchmarks."""

from pathlib import Path

import numpy as np
import pandas as pd

from wassermap.io.demo_data import write_examples
from wassermap.io.write import table_text
from wassermap.spectra.spectra import Spectra

PROPERTIES = ["sugar", "nicotine", "nitrogen"]
_ORIGINS = ["Yunnan", "Guizhou", "Henan", "Fujian"]
# Sugar, nicotine, nitrogen, water and two constituents that nobody measures.
_MEANS = np.array(
    [
        [27, 2.1, 1.9, 12, 5.8, 3.2],
        [24, 2.7, 2.0, 12, 4.4, 4.3],
        [19, 2.5, 2.4, 11, 5.2, 2.4],
        [23, 3.1, 2.2, 13, 3.6, 2.9],
    ]
)
_SPREADS = np.array([2.2, 0.35, 0.16, 0.7, 0.35, 0.3])


def simulated_scans(
    n_lots: int = 280, n_scans: int = 3, n_points: int = 500, *, seed: int = 0, prefix: str = "L"
) -> Spectra:
    """Mixtures of made-up bands, with scatter and noise. A tenth of the chemistry is missing."""
    axis = np.linspace(4000, 4000 + 8 * (n_points - 1), n_points)
    material = np.random.default_rng(1)

    def bands(n: int) -> np.ndarray:
        centres = material.uniform(axis[0], axis[-1], (n, 1))
        widths = np.ptp(axis) * material.uniform(0.015, 0.05, (n, 1))
        return material.uniform(0.3, 1, n) @ np.exp(-(((axis - centres) / widths) ** 2))

    pure = np.array([bands(6) for _ in _SPREADS]) * 0.006 / _SPREADS[:, None]
    matrix = 0.45 + 0.15 * bands(10) - 0.25 * (axis - axis[0]) / np.ptp(axis)
    rng = np.random.default_rng([seed, n_lots])
    origin = rng.permutation(n_lots) % len(_ORIGINS)
    amounts = _MEANS[origin] + _SPREADS * rng.standard_normal((n_lots, len(_SPREADS)))
    measured = amounts[:, :3] + 0.08 * _SPREADS[:3] * rng.standard_normal((n_lots, 3))
    measured[rng.random(measured.shape) < 0.1] = np.nan
    meta = pd.DataFrame(measured.round(2), columns=PROPERTIES)
    meta.insert(0, "origin", np.array(_ORIGINS)[origin])
    meta.insert(1, "stock_kg", rng.integers(0, 40, n_lots) * 25)

    lot = np.repeat(np.arange(n_lots), n_scans)
    values = (matrix + amounts @ pure)[lot]
    values *= rng.normal(1, 0.005, (len(lot), 1))
    values += rng.normal(0, 0.004, (len(lot), 1))
    values += rng.normal(0, 1e-4, values.shape)
    ids = [f"{prefix}{number + 1:03d}" for number in lot]
    return Spectra(values, axis, unit="cm-1", quantity="absorbance", ids=ids, meta=meta.iloc[lot])


def write_example(folder: Path) -> Path:
    """Write a file for each scan and a sheet of the lots, unless that would replace a user's file.

    Of the three new lots, the last is adulterated.
    """
    scans = simulated_scans()
    new = simulated_scans(3, seed=1, prefix="N")
    foreign_band = 0.05 * np.exp(-(((new.axis - 6000) / 60) ** 2))
    new = new.replace(values=new.values + np.outer(new.ids == "N003", foreign_band))
    sheet = scans.meta.set_axis(pd.Index(scans.ids, name="lot")).reset_index().drop_duplicates()
    files = {"lots.csv": table_text(sheet)}
    for name, spectra in ("scans", scans), ("new-scans", new):
        points = [f"{point:g}" for point in spectra.axis]
        for row, (lot, values) in enumerate(zip(spectra.ids, spectra.values, strict=True)):
            lines = map("{},{:.6f}\n".format, points, values.tolist(), strict=True)
            path = f"{name}/{lot}_{row % 3 + 1}.csv"
            files[path] = "wavenumber (cm-1),absorbance\n" + "".join(lines)
    write_examples(folder, files)
    return folder
