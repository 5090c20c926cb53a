"""Gaussian affinities of each sample to its neighbours, and their scaling to a transport plan."""

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats, Ints
from wassermap.errors import InputError
from wassermap.maps.neighbours.brute_force import Neighbours
from wassermap.maps.neighbours.nn_descent import EXACT_UP_TO
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import LANES, exp, full, is_less, load, log, minimum, padded, store
from wassermap.runtime.threads import Workers

_PER_PERPLEXITY = 1.8  # neighbours in large data, where the usual 3 only cost time
_MOST_LINKS = 10**9  # the symmetric graph, twice this at most, is indexed by int32
_BALANCING_STEPS = 20


def neighbour_count(perplexity: float, available: int) -> int:
    """In proportion to the perplexity, as far as there are samples."""
    k = int(min((3 if available <= EXACT_UP_TO else _PER_PERPLEXITY) * perplexity, available))
    if k * available > _MOST_LINKS:
        raise InputError(
            f"{available + 1:,} samples with {k:,} neighbours each are past the limit of "
            f"{_MOST_LINKS:,} links. Lower the perplexity, or map a subset and transform the rest."
        )
    return k


def conditional_affinities(
    squared: Floats, perplexity: float, workers: Workers, available: int | None = None
) -> Floats:
    """Rows exp(-precision * squared) of sum one and the given perplexity; `squared` ascends.

    A row that has fewer neighbours ends in infinities.
    """
    rows = np.array(squared, np.float32, order="C")
    counts = np.full(padded(len(rows)), rows.shape[1])
    if len(short := np.flatnonzero(np.isinf(rows[:, -1]))):
        counts[short] = np.isfinite(rows[short]).sum(axis=1)
    # Few neighbours would all count alike. That is worst where they are all the samples there are.
    share = np.interp(rows.shape[1] / (available or 1), (1 / 4, 1 / 2), (0.8, 1 / 3))
    lowered = np.minimum(perplexity, np.maximum((counts + 1) * share, 1.5))
    entropies = np.minimum(np.log(lowered), np.log(counts) - 0.01)
    workers.over(len(rows), 256 * LANES, _calibrate, rows, entropies.astype(np.float32))
    return rows


def joint_affinities(found: Neighbours, perplexity: float, workers: Workers) -> sparse.csr_array:
    """The symmetric affinities P, of total mass n."""
    p = conditional_affinities(found.squared, perplexity, workers, len(found.entries))
    index = np.ascontiguousarray(found.index)
    n, k = index.shape
    sums = np.empty_like(p)
    is_one_way = np.empty((n, k), bool)
    workers.over(n, 4096, _add_mutual, index, p, sums, is_one_way)
    counts = k + np.bincount(index[is_one_way], minlength=n)
    starts = np.append(0, np.cumsum(counts)).astype(np.int32)
    columns = np.empty(starts[-1], np.int32)
    values = np.empty(starts[-1], np.float32)
    _mirror_one_way(index, sums, is_one_way, starts, columns, values)
    affinities = sparse.csr_array((values, columns, starts), (n, n))
    if np.isinf(found.squared[:, -1]).any():
        affinities.sum_duplicates()  # short lists are filled up with the sample itself
    return affinities


@kernel
def _add_mutual(
    start: int, stop: int, index: Ints, p: Floats, sums: Floats, is_one_way: Ints
) -> None:
    """(p_ij + p_ji) / 2 on each listed link. SciPy's sum takes four times as long."""
    for i in range(start, stop):
        own = np.int32(i)
        for rank in range(index.shape[1]):
            j = np.uint32(index[i, rank])
            back = np.float32(0)
            for other in range(index.shape[1]):
                back += np.float32(index[j, other] == own) * p[j, other]
            sums[i, rank] = (p[i, rank] + back) / 2
            is_one_way[i, rank] = back == 0


@kernel
def _mirror_one_way(
    index: Ints, sums: Floats, is_one_way: Ints, starts: Ints, columns: Ints, values: Floats
) -> None:
    n, k = index.shape
    ends = starts[:-1] + k
    for i in range(n):
        for rank in range(k):
            j = index[i, rank]
            columns[starts[i] + rank] = j
            values[starts[i] + rank] = sums[i, rank]
            if is_one_way[i, rank]:
                columns[ends[j]] = i
                values[ends[j]] = sums[i, rank]
                ends[j] += 1


@kernel
def _calibrate(start: int, stop: int, rows: Floats, entropies: Floats) -> None:
    """Bisect on the log of the precision, for sixteen rows at once."""
    k = rows.shape[1]
    gaps = np.empty((k, LANES), np.float32)
    weights = np.empty((k, LANES), np.float32)
    for first in range(start, stop, LANES):
        for lane in range(LANES):
            i = min(first + lane, stop - 1)
            for j in range(k):
                gaps[j, lane] = rows[i, j] - rows[i, 0]
        log_precision = full(0)
        step = 32.0
        mass = full(1)
        for _ in range(20):
            precision = exp(log_precision)
            mass = full(0)
            energy = full(0)
            for j in range(k):
                exponent = minimum(precision * load(gaps, j * LANES), 30)
                weight = exp(0 - exponent)
                store(weights, j * LANES, weight)
                mass = mass + weight
                energy = energy + weight * exponent
            too_wide = is_less(load(entropies, first), log(mass) + energy / mass)
            log_precision += step * (2 * too_wide - 1)
            step /= 2
        for j in range(k):
            store(weights, j * LANES, load(weights, j * LANES) / mass)
        for lane in range(min(LANES, stop - first)):
            for j in range(k):
                rows[first + lane, j] = weights[j, lane]


def balance(affinities: sparse.csr_array, workers: Workers) -> None:
    """Scale symmetric affinities in place to a transport plan, whose rows sum to one."""
    n = affinities.shape[0]
    graph = (affinities.indptr, affinities.indices, affinities.data)
    u = np.ones(n, np.float32)
    for _ in range(_BALANCING_STEPS):
        former = u
        u = np.empty_like(u)
        workers.over(n, 8192, _balancing_step, *graph, former, u)
    workers.over(n, 8192, _scale, *graph, u)


@kernel
def _balancing_step(
    start: int, stop: int, starts: Ints, columns: Ints, values: Floats, u: Floats, out: Floats
) -> None:
    for i in range(start, stop):
        received = np.float32(0)
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            received += values[at] * u[np.uint32(columns[at])]
        out[i] = np.sqrt(u[i] / received)


@kernel
def _scale(start: int, stop: int, starts: Ints, columns: Ints, values: Floats, u: Floats) -> None:
    for i in range(start, stop):
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            values[at] *= u[i] * u[np.uint32(columns[at])]
