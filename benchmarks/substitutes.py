"""The figures of docs/substitutes.md. Run: python benchmarks/substitutes.py DATA [part ...]"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import header, main, python, row, timed
from scipy.spatial.distance import cdist
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.model_selection import RepeatedKFold

import wassermap as wm
from wassermap.library.simulated import PROPERTIES, simulated_scans

CHEMISTRY = {
    "tablets": ["active_pct_ww"],
    "cassava": ["tbc"],
    "corn_m5": ["Moisture", "Oil", "Protein", "Starch"],
    "tecator": ["moisture", "fat", "protein"],
    "soil": ["Nt", "Ciso", "CEC"],
}
LABELS = {"tablets": "type", "cassava": "year", "olive_oil": "country", "grapes": "variety"}
FOLDS = RepeatedKFold(n_splits=5, n_repeats=2, random_state=2027)


def read(data, name):
    return wm.read_spectra(data / "spectra" / f"{name}.csv")


def complete_lots(data, name):
    """The lots with all their chemistry, without repeats, and that chemistry over its SD."""
    lots = read(data, name)
    is_repeat = pd.DataFrame(lots.values).duplicated()
    lots = lots[(lots.meta[CHEMISTRY[name]].notna().all(axis=1) & ~is_repeat).to_numpy()]
    chemistry = lots.meta[CHEMISTRY[name]].to_numpy()
    return lots, chemistry / chemistry.std(axis=0)


def error(differences):
    """The root mean square of each property, averaged over the properties."""
    return float(np.sqrt((np.vstack(differences) ** 2).mean(axis=0)).mean())


def reference_errors(lots, chemistry):
    """Euclidean distance, and Mahalanobis on PCA and on PLS scores at their best count.

    The count is picked on the held-out lots themselves, which flatters those two.
    """
    features, misses = wm.Recipe().fit_transform(lots).values, {}
    for fitted, held in FOLDS.split(features):
        spaces = {("euclidean", 0): features}
        pca = PCA(30, svd_solver="full").fit(features[fitted])
        pls = PLSRegression(20, scale=False, max_iter=5000).fit(features[fitted], chemistry[fitted])
        for name, model in ("pca", pca), ("pls", pls):
            scores = model.transform(features)
            scores /= scores[fitted].std(axis=0)
            spaces |= {(name, k): scores[:, :k] for k in range(1, scores.shape[1] + 1)}
        for key, points in spaces.items():
            hits = fitted[cdist(points[held], points[fitted]).argmin(axis=1)]
            misses.setdefault(key, []).append(chemistry[hits] - chemistry[held])
    errors = pd.Series({key: error(found) for key, found in misses.items()})
    return errors.groupby(level=0).min()


def held_out(lots, chemistry, **options):
    """The misses of first hits and of blends, the backtests, and the share of refusals."""
    index, misses, blend_misses, backtests, refused = pd.Index(lots.ids), [], [], [], []
    for fitted, held in FOLDS.split(chemistry):
        library = wm.Library.build(lots[fitted], **options)
        findings = library.search(lots[held].replace(meta=None), k=1, blend=3).findings
        hits = chemistry[[fitted[finding.rows[0]] for finding in findings]]
        # A target outside the library gets no blend, and counts with its first hit.
        blends = [
            f.blend.shares @ chemistry[index.get_indexer(f.blend.ids)] if f.blend else hit
            for f, hit in zip(findings, hits, strict=True)
        ]
        misses.append(hits - chemistry[held])
        blend_misses.append(blends - chemistry[held])
        backtests.append(library.backtest)
        refused += [finding.verdict != "close" for finding in findings]
    return misses, blend_misses, backtests, float(np.mean(refused))


def first_hits(data, names=CHEMISTRY):
    """the first hit's chemistry error on held-out lots, blends, and the stated error"""
    columns = "Euclidean", "PCA", "PLS", "wassermap", "/ better", "blend / hit", "stated / true"
    header("set", "lots", *columns, "told no")
    ratios = []
    for name in names:
        lots, chemistry = complete_lots(data, name)
        peers = reference_errors(lots, chemistry)
        misses, blends, backtests, refused = held_out(lots, chemistry, properties=CHEMISTRY[name])
        ours, stated = error(misses), statistics.mean(test.error for test in backtests)
        ratios.append([ours / min(peers.pca, peers.pls), error(blends) / ours, stated / ours])
        row(name, len(lots), *peers[["euclidean", "pca", "pls"]], ours, *ratios[-1], refused)
    row("mean", *[""] * 5, *np.mean(ratios, axis=0), "")


def hidden_property(data, names=("corn_m5", "tecator", "soil")):
    """the error on a property that the library was built without"""
    header("set", "hidden", "Euclidean", "wassermap", "ratio")
    ratios = []
    for name in names:
        lots, chemistry = complete_lots(data, name)
        features = wm.Recipe().fit_transform(lots).values
        plain = [
            chemistry[fitted[cdist(features[held], features[fitted]).argmin(axis=1)]]
            - chemistry[held]
            for fitted, held in FOLDS.split(features)
        ]
        for j, hidden in enumerate(CHEMISTRY[name]):
            shown = [other for other in CHEMISTRY[name] if other != hidden]
            misses = held_out(lots, chemistry, properties=shown)[0]
            theirs, ours = (error([np.vstack(found)[:, [j]]]) for found in (plain, misses))
            ratios.append(ours / theirs)
            row(name, hidden, theirs, ours, ratios[-1])
    row("mean", "", "", "", statistics.mean(ratios))


def no_chemistry(data):
    """the first hit's chemistry error when the library is told no chemistry and no label"""
    spaces = ["euclidean", "correlation", "pca", "wtsne"]
    header("set", *spaces)
    for name in CHEMISTRY:
        lots, chemistry = complete_lots(data, name)
        row(name, *(error(held_out(lots, chemistry, space=space)[0]) for space in spaces))


def honesty(data):
    """shuffled chemistry, sibling scans, and another instrument"""
    header("shuffled set", "shuffles", "that claim skill")
    for name, properties in CHEMISTRY.items():
        lots, rng = complete_lots(data, name)[0], np.random.default_rng(0)
        shuffles = (lots.replace(meta=lots.meta.iloc[rng.permutation(len(lots))]) for _ in range(4))
        claims = [wm.Library.build(s, properties=properties).backtest.has_skill for s in shuffles]
        row(name, len(claims), sum(claims))

    oils = read(data, "olive_oil")
    apart = oils.replace(ids=range(len(oils)))
    print()
    header("olive oil", "first hits from another country")
    for name, given in ("scans", oils), ("means", oils.average()), ("scans as lots", apart):
        row(name, wm.Library.build(given, label="country").backtest.error)

    m5, mp5, verdicts = read(data, "corn_m5"), read(data, "corn_mp5"), {"m5": [], "mp5": []}
    for fitted, held in FOLDS.split(m5.values):
        library = wm.Library.build(m5[fitted], properties=CHEMISTRY["corn_m5"])
        for name, scans in ("m5", m5), ("mp5", mp5):
            findings = library.search(scans[held].replace(meta=None)).findings
            verdicts[name] += [finding.verdict for finding in findings]
    print()
    header("held-out corn", "outside the library", "any no")
    for name, found in verdicts.items():
        row(
            name,
            *(np.mean(x) for x in (np.char.startswith(found, "out"), np.not_equal(found, "close"))),
        )


def classes(data):
    """cross-validated accuracy of classify"""
    header("set", "knn", "svm", "plsda")
    for name, label in LABELS.items():
        library = wm.Library.build(read(data, name), label=label)
        row(name, *(library.classifier(method=m).accuracy for m in ("knn", "svm", "plsda")))


def speed(data):
    """a build against scikit-learn's TSNE, and a substitute call against the imports"""
    header("300 lots", "build (s)", "TSNE (s)", "ratio")
    sets = {name: (read(data, name)[:300], CHEMISTRY[name]) for name in ("tablets", "soil")}
    sets["simulated, 3 scans each"] = simulated_scans(300, 3, 1000), PROPERTIES
    for name, (lots, properties) in sets.items():
        library, ours = timed(lambda s=lots, p=properties: wm.Library.build(s, properties=p))
        features = wm.Recipe().fit_transform(library.spectra).values
        theirs = timed(lambda x=features: TSNE(random_state=0).fit(x))[1]
        row(name, ours, theirs, ours / theirs)

    with tempfile.TemporaryDirectory() as folder:
        path, new = Path(folder, "lots.wml"), Path(folder, "new.csv")
        library.save(path)
        wm.write_spectra(simulated_scans(1, 3, 1000, prefix="N"), new)
        calls = {
            "import pandas, sklearn": ("-c", "import pandas, sklearn"),
            "substitute, a lot": ("-m", "wassermap", "substitute", path, "L001"),
            "substitute, new scans": ("-m", "wassermap", "substitute", path, new),
        }
        rounds = [[timed(lambda c=c: python(*c), 1)[1] for c in calls.values()] for _ in range(5)]
    print()
    header("new process", "time (s)", "ratio")
    medians = np.median(rounds, axis=0)
    for name, seconds in zip(calls, medians, strict=True):
        row(name, seconds, seconds / medians[0])


def large(data):
    """20,000 simulated lots of 1,000 points, built and saved in a new process"""
    script = """
import resource, sys, wassermap as wm
from wassermap.library.simulated import PROPERTIES, simulated_scans
scans = simulated_scans(20_000, 1, 1000)
wm.Library.build(scans, properties=PROPERTIES, label="origin").save(sys.argv[1])
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
"""
    header("time (s)", "peak memory (GB)", "file (MB)", "substitute (s)")
    with tempfile.TemporaryDirectory() as folder:
        path, start = Path(folder, "lots.wml"), time.perf_counter()
        peak, seconds = float(python("-c", script, path)), time.perf_counter() - start
        query = timed(lambda: python("-m", "wassermap", "substitute", path, "L001"))[1]
        row(seconds, peak, path.stat().st_size / 1e6, query)


if __name__ == "__main__":
    parts = [first_hits, hidden_property, no_chemistry, honesty, classes, speed, large]
    main(__doc__, parts, ["wassermap", "numpy", "scikit-learn", "pandas"])
