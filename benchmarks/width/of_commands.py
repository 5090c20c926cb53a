"""Commands, each a new process, beside the script that one would write instead."""

import shutil
import subprocess
import sys
from functools import partial

import joblib
import numpy as np
from cases import case, table, weights
from of_spectra import fitted_by_hand, library, scans, write_folder

import wassermap as wm
from wassermap.library.simulated import PROPERTIES

READ = "import pandas as pd; x = pd.read_csv('table.csv'); y = x.pop('label')\n"
TSNE = "from sklearn.manifold import TSNE; m = TSNE().fit_transform(x)\n"
SCANS = """
import glob, numpy as np
def read(folder):
    names = sorted(glob.glob(folder + '/*'))
    return np.array([np.loadtxt(name, delimiter=',', skiprows=1)[:, 1] for name in names])
"""
DERIVATIVE = """
from scipy.signal import savgol_filter
def derivative(x):
    return savgol_filter(x, 9, 2, deriv=1)
"""
LOTS = "import joblib; x, meta, model, scores = joblib.load('lots.joblib')\n"
PLS = """
import joblib
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict
d, y = derivative(x), meta[columns].fillna(meta[columns].mean())
search = GridSearchCV(PLSRegression(), {'n_components': [2, 4, 8, 12]})
cross_val_predict(search, d, y); model = search.fit(d, y).best_estimator_
joblib.dump((x, meta, model, model.transform(d)), 'peer.joblib')
"""


def python(*arguments):
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def with_table(n):
    wm.write_table(table("DataFrame", n).assign(label=np.arange(n) % 12), "table.csv")


def with_histograms(n):
    np.save("histograms.npy", weights(n, 300))


def with_points(n):
    for name, points in zip("ab", np.split(table("heavy-tailed", 2 * n, 3), 2), strict=True):
        np.savetxt(f"{name}.csv", points, delimiter=",")


def with_scans(n):
    for name, count in ("scans", n), ("new", 3):
        shutil.rmtree(name, ignore_errors=True)
        shutil.copytree(write_folder(count), name)
    wm.write_table(scans(n).meta.assign(id=scans(n).ids), "lots.csv")


def with_library(n):
    with_scans(n)
    library(n).save("lots.wml", overwrite=True)
    joblib.dump((scans(n).values, scans(n).meta, *fitted_by_hand(n)), "lots.joblib")


def command(prepare, line, script, n):
    prepare(n)

    def ours():
        if "copy.wml" in line:  # the command changes it
            shutil.copy("lots.wml", "copy.wml")
        python("-m", "wassermap", *line.split())

    return ours, partial(python, "-c", script)


def add(name, arguments, prepare, sizes, peer, script, grows=False):
    kind = prepare.__name__.removeprefix("with_")
    line = f"{name} {arguments}"
    case(f"wassermap {name}", kind, peer, sizes, prepare, line, script, grows=grows)(command)


add(
    "embed", "table.csv -o map.csv", with_table, (200, 2000), "pandas and TSNE",
    READ + TSNE + "pd.DataFrame(m).to_csv('map.csv')", grows=True,
)  # fmt: skip
add(
    "compare", "table.csv --methods tsne --max-dims 2", with_table, (200, 1000),
    "TSNE and cross_val_score",
    READ + TSNE + "from sklearn import manifold, model_selection, svm\n"
    "manifold.trustworthiness(x, m); model_selection.cross_val_score(svm.SVC(), m, y)",
)  # fmt: skip
add(
    "transport", "a.csv b.csv", with_points, (50, 2000), "POT, without its backends",
    "import os\nfor name in 'PYTORCH', 'JAX': os.environ['POT_BACKEND_DISABLE_' + name] = '1'\n"
    "import sys; sys.modules['geomloss'] = None\n"
    "import numpy as np, ot; x, y = (np.loadtxt(n + '.csv', delimiter=',') for n in 'ab')\n"
    "ot.emd2([], [], ot.dist(x, y), numItermax=10**9)",
)  # fmt: skip
add(
    "distances", "histograms.npy -o distances.npy", with_histograms, (50, 4000),
    "cdist of cumulative sums",
    "import numpy as np; from scipy.spatial.distance import cdist\n"
    "x = np.load('histograms.npy').cumsum(1); np.save('peer.npy', cdist(x, x, 'cityblock'))",
)  # fmt: skip
add(
    "convert", "scans -o table.csv", with_scans, (20, 500), "np.loadtxt and savetxt",
    SCANS + "np.savetxt('table.csv', read('scans'), '%.6f', ',')",
)  # fmt: skip
add(
    "library build", "scans --meta lots.csv --properties sugar -o new.wml --overwrite", with_scans,
    (60, 600), "nested search of PLS",
    SCANS + DERIVATIVE + "import pandas as pd\n"
    "x, meta, columns = read('scans'), pd.read_csv('lots.csv'), ['sugar']" + PLS,
)  # fmt: skip
add(
    "library refit", "copy.wml", with_library, (60, 600), "nested search of PLS",
    LOTS + DERIVATIVE + f"columns = {list(PROPERTIES)}" + PLS,
)  # fmt: skip
add(
    "library add", "copy.wml new --replace", with_library, (60, 600), "joblib and PLS scores",
    LOTS + SCANS + DERIVATIVE + "new = read('new')\n"
    "scores = np.vstack([scores, model.transform(derivative(new))])\n"
    "joblib.dump((np.vstack([x, new]), meta, model, scores), 'peer.joblib')",
)  # fmt: skip
add(
    "library remove", f"copy.wml {scans(60).ids[0]}", with_library, (60, 600), "joblib",
    LOTS + "joblib.dump((x[1:], meta[1:], model, scores[1:]), 'peer.joblib')",
)  # fmt: skip
add("library info", "lots.wml", with_library, (60, 600), "joblib", LOTS + "print(meta.describe())")
add(
    "substitute", "lots.wml new", with_library, (60, 600), "cdist of PLS scores",
    LOTS + SCANS + DERIVATIVE + "from scipy.spatial.distance import cdist\n"
    "nearest = cdist(model.transform(derivative(read('new'))), scores).argsort()[:, :5]\n"
    "print(meta.iloc[nearest.ravel()].to_csv())",
)  # fmt: skip
add(
    "classify", "lots.wml new", with_library, (60, 600), "a search of SVC",
    LOTS + SCANS + DERIVATIVE + "from sklearn import model_selection, svm\n"
    "search = model_selection.GridSearchCV(svm.SVC(), {'C': [1, 10, 100]})\n"
    "print(search.fit(derivative(x), meta['origin']).predict(derivative(read('new'))))",
)  # fmt: skip
