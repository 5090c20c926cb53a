"""`pairwise_wasserstein`."""

from typing import Any

from wassermap.arrays import Floats
from wassermap.errors import InputError
from wassermap.transport.pairwise.job import Job

MOST_ENTRIES = 2_500_000_000  # 50,000 x 50,000, or 20 GB


def pairwise_wasserstein(
    H: Any,
    G: Any = None,
    *,
    cost: Any = None,
    positions: Any = None,
    p: float = 1,
    reg: float | None = 0.0,
    n_jobs: int | None = None,
) -> Floats:
    """The p-Wasserstein distance from each row of H to each row of G, or of H itself.

    Each is `<P, d^p>^(1/p)`, where d holds the distances between bins and P is the best plan
    between two rows, each brought to unit mass.

    Parameters
    ----------
    H, G : arrays or sparse matrices of shape (samples, bins)
        Weights that are not negative. An array of shape (samples, height, width) holds images.
    cost : array of shape (bins of H, bins of G), optional
        The distances d; `inf` forbids a move, and a pair that is left without a plan gets `inf`.
    positions : array of shape (bins,) or (bins, dimensions), optional
        Where the bins lie; d is the Euclidean distance. With neither argument, bins or pixels lie
        one apart.
    p : float
        At least 1. At most 16, unless the bins lie on a line and `reg=0`, which allows `inf` too.
    reg : float
        Above zero, P is the entropic plan for the cost `d^p`. It is blurred, so that even a row's
        distance from itself is positive.
    n_jobs : int, optional
        Threads; by default every core. Inside `joblib.parallel_config`, the work goes to the
        backend that it names, such as a Dask cluster. The result depends on neither.
    """
    job = Job.of(H, G, cost=cost, positions=positions, p=p, reg=reg)
    n, m = job.shape
    if n * m > MOST_ENTRIES:
        raise InputError(
            f"{n:,} x {m:,} distances are past the limit of {MOST_ENTRIES:,} in memory. Pass the "
            "rows in parts, or write the matrix to disk with `wassermap distances`."
        )
    return job.matrix(n_jobs)
