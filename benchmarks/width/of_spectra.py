"""Files, preprocessing and the lot library."""

from functools import cache
from importlib import import_module
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from cases import case, table
from of_maps import by_hand, saved
from scipy.interpolate import make_interp_spline
from scipy.optimize import nnls
from scipy.signal import savgol_filter
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC

import wassermap as wm
from wassermap.library.simulated import PROPERTIES, simulated_scans


@cache
def scans(n):
    return simulated_scans(n, 1, 700)


def frame(kind, n):
    if kind == "wide":
        return scans(n).to_frame()
    values = pd.DataFrame(table("heavy-tailed", n, 10), dtype=float).add_prefix("feature_")
    return values.assign(site=np.array(["north", "south"])[np.arange(n) % 2])


def read_by_pandas(name):
    return pd.read_excel(name, engine="calamine") if name.endswith("xlsx") else pd.read_csv(name)


def reading(read, kind, name, n):
    wm.write_table(frame(kind, n), name)
    return lambda: read(name), lambda: read_by_pandas(name)


def writing(kind, name, n):
    own = frame(kind, n)
    peer = own.to_excel if name.endswith("xlsx") else own.to_csv
    return lambda: wm.write_table(own, name), lambda: peer(name, index=False)


for read, kind, ending, sizes in [
    (wm.read_samples, "tall", "csv", (200, 100_000)),
    (wm.read_spectra, "wide", "csv", (30, 2000)),
    (wm.read_spectra, "wide", "xlsx", (10, 100)),
]:
    arguments = (
        "pandas" + " with calamine" * (ending == "xlsx"),
        sizes,
        read,
        kind,
        f"table.{ending}",
    )
    case(read.__name__, f"{kind} {ending}", *arguments, grows=ending == "csv")(reading)
for kind, ending, sizes in ("tall", "csv", (200, 100_000)), ("tall", "xlsx", (200, 3000)):
    case("write_table", f"{kind} {ending}", "pandas", sizes, kind, f"table.{ending}")(writing)


@case("write_spectra", "wide csv", "pandas", (30, 500), grows=True)
def writing_spectra(n):
    own = scans(n).to_frame()
    return lambda: wm.write_spectra(scans(n), "table.csv"), lambda: own.to_csv(
        "table.csv", index=False
    )


@case("read_metadata", "xlsx", "pandas with calamine", (100, 5000))
def sheet(n):
    wm.write_table(scans(n).meta.assign(id=scans(n).ids), "lots.xlsx")
    return lambda: wm.read_metadata("lots.xlsx"), lambda: read_by_pandas("lots.xlsx")


def write_folder(n):
    folder = Path(f"scans-{n}")
    if not folder.exists():
        folder.mkdir()
        for name, values in zip(scans(n).ids, scans(n).values, strict=True):
            points = np.column_stack([scans(n).axis, values])
            np.savetxt(folder / f"{name}.csv", points, "%.6f", ",", header="cm-1,A", comments="")
    return folder


@case("read_spectra", "a folder", "a loop of np.loadtxt", (20, 500), grows=True)
def folder(n):
    path = write_folder(n)
    return lambda: wm.read_spectra(path), lambda: [
        np.loadtxt(file, delimiter=",", skiprows=1) for file in path.iterdir()
    ]


def chemotools(name, **options):
    module, _, name = name.rpartition(".")
    return lambda x: getattr(import_module(f"chemotools.{module}"), name)(**options).fit_transform(
        x
    )


AXIS = scans(3).axis
DERIVATIVE = chemotools("derivative.SavitzkyGolay", window_length=9, polyorder=2)
STEPS = {
    "SNV": (wm.SNV(), "chemotools", chemotools("scatter.StandardNormalVariate")),
    "MSC": (wm.MSC(), "chemotools", chemotools("scatter.MultiplicativeScatterCorrection")),
    "Detrend": (wm.Detrend(), "chemotools", chemotools("baseline.PolynomialCorrection", order=2)),
    "SavitzkyGolay": (wm.SavitzkyGolay(), "chemotools", DERIVATIVE),
    "Recipe": (wm.Recipe(), "chemotools", DERIVATIVE),
    "Absorbance": (
        wm.Absorbance("reflectance"),
        "chemotools",
        chemotools(
            "physics.IntensityConversion", input_unit="reflectance", output_unit="pseudoabsorbance"
        ),
    ),
    "Bands": (
        wm.Bands((5000, 7000)),
        "chemotools",
        chemotools("feature_selection.RangeCut", start=5000, end=7000, x_axis=AXIS),
    ),
    "Resample": (
        wm.Resample(10),
        "SciPy's cubic spline",
        lambda x: make_interp_spline(AXIS, x, axis=1)(np.arange(AXIS[0], AXIS[-1], 10)),
    ),
    "ConvertAxis": (
        wm.ConvertAxis("nm"),
        "pandas",
        lambda x: x.rename(columns=lambda c: 1e7 / c).sort_index(axis=1),
    ),
}


def step(name, n):
    ours, _, peer = STEPS[name]
    own = scans(n).replace(quantity=None)
    x = pd.DataFrame(own.values, columns=AXIS)
    return lambda: ours.fit_transform(own), lambda: peer(x)


for name, (_, peer, _) in STEPS.items():
    case(name, "700 points", peer, (30, 5000), name, grows=name == "Recipe")(step)


@case("Spectra.average", "3 scans a lot", "pandas' groupby", (30, 2000))
def averaging(n):
    own = simulated_scans(n, 3, 700)
    values, meta = pd.DataFrame(own.values), own.meta

    def by_pandas():
        lots = values.groupby(own.ids)
        return lots.mean(), lots.std(), meta.groupby(own.ids).first()

    return own.average, by_pandas


@case("Spectra.from_frame, join and to_frame", "700 points", "pandas' merge", (30, 5000))
def joining(n):
    values = scans(n).replace(meta=None).to_frame()
    sheet = scans(n).meta.assign(id=scans(n).ids)[::-1]
    return (
        lambda: wm.Spectra.from_frame(values).join(sheet).to_frame(),
        lambda: values.merge(sheet, how="left", on="id", validate="many_to_one"),
    )


@case("plot_spectra", "700 points", "a line for each", (30, 1000))
def lines(n):
    def ours():
        saved(np.ravel(wm.plot_spectra(scans(n)))[0].figure)

    return ours, lambda: by_hand(lambda axes: axes.plot(AXIS, scans(n).values.T, lw=0.5))


def derivative(spectra):
    return savgol_filter(spectra.values, 9, 2, deriv=1)


def pls_by_hand(spectra):
    """A tuned PLS, with an outer loop for its error: the least that states one honestly."""
    known = spectra.meta[PROPERTIES].notna().all(axis=1).to_numpy()
    x, y = derivative(spectra)[known], spectra.meta[PROPERTIES][known]
    search = GridSearchCV(PLSRegression(), {"n_components": [2, 4, 8, 12]})
    cross_val_predict(search, x, y)
    return search.fit(x, y).best_estimator_


@cache
def fitted_by_hand(n):
    """A PLS model, and the lots' scores."""
    x, y = derivative(scans(n)), scans(n).meta[PROPERTIES]
    model = PLSRegression(8).fit(x, y.fillna(y.mean()))
    return model, model.transform(x)


@cache
def library(n):
    return wm.Library.build(scans(n), properties=PROPERTIES, label="origin")


@case("Library.build and refit", "700 points", "nested search of PLS", (60, 600), grows=True)
def building(n):
    return lambda: wm.Library.build(scans(n), properties=PROPERTIES), lambda: pls_by_hand(scans(n))


def using(action, n):
    own, lots, new = library(n), scans(n), simulated_scans(5, 1, 700, seed=1, prefix="N")
    (model, scores), meta, gone = fitted_by_hand(n), lots.meta, list(new.ids)
    search = NearestNeighbors().fit(scores)

    def nearest(k=5):
        targets = model.transform(derivative(new))
        distances, found = search.kneighbors(targets, k)
        return targets, found, meta.iloc[found.ravel()].assign(distance=distances.ravel())

    def blends():
        targets, found, _ = nearest(30)
        return [nnls(scores[rows].T, target) for rows, target in zip(found, targets, strict=True)]

    def classes():
        search = GridSearchCV(SVC(), {"C": [1, 10, 100]}).fit(derivative(lots), lots.meta["origin"])
        return search.predict(derivative(new))

    def store():
        own.save("lots.wml", overwrite=True)
        return wm.Library.load("lots.wml")

    def pickled():
        joblib.dump((lots, model, scores), "lots.joblib")
        return joblib.load("lots.joblib")

    def change():
        own.add(new)
        own.remove(gone)

    def change_by_hand():
        kept = ~pd.Index([*lots.ids, *new.ids]).isin(gone)
        placed = np.vstack([scores, model.transform(derivative(new))])
        return (
            np.vstack([lots.values, new.values])[kept],
            placed[kept],
            pd.concat([meta, new.meta])[kept],
        )

    def panel():
        for target, rows in zip(new.values, nearest()[1], strict=True):
            by_hand(
                lambda axes, own=[target, *lots.values[rows]]: axes.plot(AXIS, np.transpose(own))
            )
            by_hand(lambda axes: axes.scatter(*scores[:, :2].T))

    return {
        "substitutes": (lambda: own.substitutes(new), nearest),
        "blend": (lambda: own.blend(new), blends),
        "classify": (lambda: own.classify(new), classes),
        "change": (change, change_by_hand),
        "store": (store, pickled),
        "panel": (lambda: wm.write_panel_page("panel.html", own.search(new)), panel),
    }[action]


for call, action, peer in [
    ("Library.search and substitutes", "substitutes", "NearestNeighbors on PLS scores"),
    ("Library.blend", "blend", "nnls on the 30 nearest"),
    ("Library.classify", "classify", "a search of SVC"),
    ("Library.add and remove", "change", "stacking and masking"),
    ("Library.save and load", "store", "joblib"),
    ("write_panel_page", "panel", "two plots a target"),
]:
    case(call, "700 points" if action == "store" else "5 new lots", peer, (60, 600), action)(using)
