"""Random transport problems of awkward kinds. Each has a plan, and follows from its seed alone."""

import itertools
from dataclasses import dataclass

import numpy as np
from large_problems import KINDS
from scipy.spatial.distance import cdist


@dataclass
class Problem:
    cost: np.ndarray
    a: np.ndarray
    b: np.ndarray
    reg: float
    tol: float | None
    clouds: tuple | None  # x, y and the metric, if the costs are their distances
    kind: str
    grid: list | None = None  # its axes, if the costs are its squared distances
    is_sparse: bool = False

    @property
    def is_single(self):
        return self.cost.dtype == np.float32


def _log_uniform(rng, low, high):
    return int(np.exp(rng.uniform(np.log(low), np.log(high + 1))))


def _shape(rng):
    form = rng.choice(
        ["tiny", "square", "oblong", "thin", "large"], p=[0.25, 0.3, 0.37, 0.07, 0.01]
    )
    shape = {
        "tiny": rng.integers(1, 9, 2),
        "square": [_log_uniform(rng, 5, 200)] * 2,
        "oblong": [_log_uniform(rng, 1, 100), _log_uniform(rng, 5, 300)],
        "thin": [_log_uniform(rng, 1, 8), _log_uniform(rng, 300, 30_000)],
        "large": rng.integers(365, 600, 2),
    }[form]
    return tuple(map(int, rng.permutation(shape)))


def _points(rng, kind, count, dims):
    if kind == "line":
        return np.linspace(0, 1, count)[:, None]
    if kind == "lattice":
        return rng.integers(0, 6, (count, dims)).astype(float)
    if kind == "clusters":
        return 10.0 * rng.integers(0, 3, (count, 1)) + rng.normal(size=(count, dims))
    return rng.random((count, dims)) + rng.normal(size=dims) * rng.integers(2)


def _costs(rng, n, m):
    """The kind's name, the costs, and the clouds that they come from, if any."""
    matrices = {
        "uniform": lambda: rng.random((n, m)),
        "signed": lambda: rng.normal(size=(n, m)),
        "whole": lambda: rng.integers(0, rng.choice([2, 3, 10, 1000]), (n, m)).astype(float),
        "heavy-tailed": lambda: np.exp(3 * rng.normal(size=(n, m))),
        "additive": lambda: rng.random((n, 1)) + rng.random(m),
        "product": lambda: rng.random((n, 1)) * rng.random(m),
    }
    kind = rng.choice([*matrices, "line", "line", "line", "lattice", "clusters", "cubes", "cubes"])
    if kind in matrices:
        unit = 10.0 ** rng.choice([0, 0, -6, 6])
        return kind, unit * (matrices[kind]() + rng.choice([0, 0, 0, 10])), None
    dims = rng.choice([1, 2, 2, 3, 20])
    metric = rng.choice(["sqeuclidean", "sqeuclidean", "euclidean", "cityblock"])
    x, y = (_points(rng, kind, count, dims).astype(np.float32).astype(float) for count in (n, m))
    return f"{kind} {metric}", cdist(x, y, metric), (x, y, str(metric))


def _weights(rng, kind, count):
    def bumps():
        bins = np.linspace(0, 1, count)[:, None]
        means, widths = rng.uniform([0.1, 0.02], [0.9, 0.2], (rng.integers(1, 4), 2)).T
        return np.exp(-0.5 * ((bins - means) / widths) ** 2).sum(axis=1)

    weights = {
        "even": lambda: np.ones(count),
        "uneven": lambda: rng.random(count),
        "whole": lambda: rng.integers(0, 4, count).astype(float),
        "bumps": bumps,
        "softmax": lambda: np.exp(rng.choice([2, 5, 15]) * rng.normal(size=count)),
        "sparse": lambda: rng.random(count) * (rng.random(count) < 0.3),
    }[kind]()
    if not weights.any():
        weights[rng.integers(count)] = 1
    return weights / weights.sum()


def _some_plans_pairs(rng, a, b):
    """The rows and columns of the plan that matches both sides' quantiles, in a random order."""
    rows, columns = rng.permutation(len(a)), rng.permutation(len(b))
    steps = np.concatenate([np.cumsum(a[rows])[:-1], np.cumsum(b[columns])[:-1]])
    is_row_step = np.argsort(steps, kind="stable") < len(a) - 1
    return rows[np.r_[0, np.cumsum(is_row_step)]], columns[np.r_[0, np.cumsum(~is_row_step)]]


def _structured_costs(rng):
    """As `_costs`, and also a grid's axes. Those of neither kind will be made sparse."""
    form = rng.choice(["clouds", "clouds", "grid", "sparse"])
    if form == "grid":
        sizes = [
            _log_uniform(rng, 1, most) for most in [(40, 12), (20, 20), (7, 6, 5)][rng.integers(3)]
        ]
        steps = (rng.uniform(0.1, 3, size if rng.random() < 0.3 else 1) for size in sizes)
        axes = [np.cumsum(own * np.ones(size)) for own, size in zip(steps, sizes, strict=True)]
        points = np.array(list(itertools.product(*axes)))
        return "grid", cdist(points, points, "sqeuclidean"), None, axes
    n, m = (_log_uniform(rng, 1, 400) for _ in range(2))
    if form == "sparse":
        return *_costs(rng, n, m)[:2], None, None
    kind = rng.choice(["lattice", "clusters", "cubes", *KINDS])
    dims = rng.choice([1, 2, 2, 2, 3, 3, 6])
    if kind in KINDS:
        x, y = KINDS[kind](rng, 400, dims)
        x, y = x[:n], y[:m]
    else:
        x, y = (_points(rng, kind, count, dims) for count in (n, m))
    metric = str(rng.choice(["sqeuclidean", "sqeuclidean", "euclidean", "cityblock"]))
    return f"{kind} {metric}", cdist(x, y, metric), (x, y, metric), None


def draw(seed, is_structured=False):
    """One that `is_structured` is of clouds in few dimensions, a grid, or a sparse matrix."""
    rng = np.random.default_rng(seed)
    kind, cost, clouds, grid = (
        _structured_costs(rng) if is_structured else (*_costs(rng, *_shape(rng)), None)
    )
    n, m = cost.shape
    is_sparse = is_structured and not (clouds or grid)
    forms = rng.choice(["even", "uneven", "whole", "bumps", "bumps", "softmax", "sparse"], 2)
    forms = forms if rng.random() < 0.4 else forms[[0, 0]]
    a, b = _weights(rng, forms[0], n), _weights(rng, forms[1], m)
    # Far clouds have costs of a narrow range, which float64 would not resolve a millionth of.
    spread = (cost.max() if is_structured and clouds else np.ptp(cost)) or 1.0
    reg = 0.0 if rng.random() < 0.35 else float(spread * 10 ** rng.uniform(-6, 0))
    kind = f"{kind}, {forms[0]} to {forms[1]}"
    if is_sparse if is_structured else rng.random() < 0.15:
        is_forbidden = rng.random((n, m)) < rng.choice([0.1, 0.5, 0.9])
        is_forbidden[_some_plans_pairs(rng, a, b)] = False
        cost[is_forbidden] = np.inf
        kind, clouds = f"{kind}, with forbidden pairs", None
    mass = rng.choice([1, 1, 1, 1e-3, 1e4])
    dtype = rng.choice([np.float64, np.float32], p=[0.65, 0.35])
    if is_structured and not is_sparse:
        dtype = np.float64
    elif dtype == np.float32 or rng.random() < 0.5:
        clouds = None
    tol = 1e-9 if dtype == np.float64 and rng.random() < 0.2 else None  # as for gradients
    arrays = (own.astype(dtype) for own in (cost, mass * a, mass * b))
    return Problem(*arrays, reg, tol, clouds, kind, grid, is_sparse)
