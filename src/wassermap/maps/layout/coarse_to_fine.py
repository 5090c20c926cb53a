"""A graph's layout, from coarse to fine.

Small groups of neighbouring samples are mapped first, which is cheap enough for a long, strongly
exaggerated run: clusters find their places, whole. The samples then start from their groups'
positions and settle the detail.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats, Ints, membership
from wassermap.maps.graph.build import Graph
from wassermap.maps.layout.anchors import Anchors, filled_in, of_groups
from wassermap.maps.layout.cell_forces import CELLS_PER_SAMPLE, CellForces
from wassermap.maps.layout.gaussian_kl import GaussianKLTerm
from wassermap.maps.layout.ground_cost import cell_positions, plain_cost, rank_cost
from wassermap.maps.layout.kl import KLTerm
from wassermap.maps.layout.local_shape import LocalShape
from wassermap.maps.layout.optimiser import Loss, LossRecord, NearTerm, Schedule, descend
from wassermap.maps.layout.ties import Ties
from wassermap.maps.layout.transport_term import DebiasedTransportTerm, TransportTerm
from wassermap.maps.method import Method
from wassermap.progress import Report
from wassermap.runtime.threads import Workers

_GROUP_SIZE = 16
_FIRST_EXAGGERATION = 120  # draws branches in, so that they grow back uncrossed
_MANY = 30_000  # samples, from which their greater momentum makes up for fewer steps
_EXTENDING = 0.6  # of the usual steps, where most samples know their places
_START_SCALE = 0.01
_THINNEST = 0.15  # the coarse map's least spread, over its greatest


def lay_out(
    graph: Graph,
    method: Method,
    start: Floats | None,
    workers: Workers,
    rng: np.random.Generator,
    report: Report,
    should_stop: Callable[[LossRecord, Floats], bool],
    former: Floats | None = None,
) -> Floats:
    """The map, in the graph's order. `should_stop` sees each record of the samples' descent.

    `former` has the positions of the samples that are to stay nearly put, and NaN for the others.
    """
    sizes = np.diff(graph.cells.starts)
    n = len(graph.cells.order)
    ground_cost = plain_cost if method.is_pure else rank_cost
    cost = ground_cost(graph.cell_squared, sizes) if method.transport_weight else np.empty((0, 0))
    if method.is_pure or method.is_gaussian:
        if start is None:
            start = _start(graph, method, sizes, graph.affinities, former, rng)
        steps = np.ones(method.max_iter or 420)
        rate = 0.2 if method.is_gaussian else 1  # Gaussian springs are stiff at every length
        y = _shaken(start, 1, rng)
        schedule = Schedule(method.exaggeration * steps, steps, 0.85, rate)
    elif start is not None:
        y = _shaken(start, _START_SCALE, rng)
        schedule = _fine_schedule(method, n, held=120)
    else:
        y = _coarse_map(graph, method, cost, former, workers, rng, report)
        # Without transport, a class splits unless the exaggeration lasts.
        held = 8 if n >= _MANY and method.transport_weight else 24
        schedule = _fine_schedule(method, n, held, share=1 if former is None else _EXTENDING)

    loss = _samples_loss(graph, method, cost, workers)
    if anchors := None if former is None else Anchors(former):
        loss = replace(loss, near=(*loss.near, anchors))
    for record in descend(y, loss, schedule):
        report("Placing samples", 0.35 + 0.65 * record.step / len(schedule.exaggeration))
        if should_stop(record, y):
            break
    if anchors:
        anchors.restore_frame(y)
    return y


def _samples_loss(graph: Graph, method: Method, cost: Floats, workers: Workers) -> Loss:
    affinities = graph.affinities
    if method.is_gaussian:
        return Loss(GaussianKLTerm(affinities, workers), 1, None, 0)
    if method.is_pure:
        pure = DebiasedTransportTerm(affinities, graph.cells.starts, cost, method.dims, workers)
        return Loss(None, 0, pure, method.transport_weight)
    kl = KLTerm(affinities, method.dims, workers, method.balance_map)
    near: tuple[NearTerm, ...] = ()
    if method.has_ties:
        near = Ties(graph.strongest, affinities), LocalShape(graph.nearest, method.dims)
    forces = None
    if weight := max(method.transport_weight, method.distance_weight):
        shares = method.transport_weight / weight, method.distance_weight / weight
        forces = CellForces(graph, cost, shares, method.dims, workers)
    return Loss(kl, method.kl_weight, forces, weight, near)


def _groups_loss(
    method: Method, affinities: sparse.csr_array, cell_starts: Ints, cost: Floats, workers: Workers
) -> Loss:
    kl = KLTerm(affinities, method.dims, workers, method.balance_map)
    transport = None
    if method.transport_weight:
        p = affinities @ membership(np.diff(cell_starts))
        transport = TransportTerm(p, cell_starts, cost, method.dims, workers, CELLS_PER_SAMPLE)
    return Loss(kl, method.kl_weight, transport, method.transport_weight)


def _fine_schedule(method: Method, n: int, held: int, share: float = 1) -> Schedule:
    """Early exaggeration for `held` steps, down to the final one over 32, and then the rest.

    Under `max_iter`, the early part takes half the steps at most.
    """
    settling = 200 if n < _MANY else 110
    count = method.max_iter or round(share * (held + 32 + settling))
    early = min(share * (held + 32), count / 2)
    fading = np.clip((early - np.arange(count)) / min(32, early), 0, 1)
    ratio = max(method.early_exaggeration / method.exaggeration, 1)
    # A larger map has farther to expand. A higher rate would shake neighbours apart.
    momentum = 1 - 0.08 * min(10_000 / n, 1) ** 0.38
    if method.balance_map:  # the multipliers lag behind the map
        momentum -= 0.07
    rate = 1.5 if n < _MANY else 1.35
    return Schedule(method.exaggeration * ratio**fading, np.ones(count), momentum, rate)


def _coarse_map(
    graph: Graph,
    method: Method,
    cost: Floats,
    former: Floats | None,
    workers: Workers,
    rng: np.random.Generator,
    report: Report,
) -> Floats:
    """Map the groups, and give each sample the position of the groups around it."""
    n = len(graph.cells.order)
    sizes = np.diff(graph.cells.starts)
    groups_in_cell = np.maximum(np.round(sizes / _GROUP_SIZE), 1).astype(int)
    group_sizes = np.concatenate(
        [
            np.diff(np.arange(m + 1) * size // m)
            for size, m in zip(sizes, groups_in_cell, strict=True)
        ]
    )
    members = membership(group_sizes).T.tocsr()
    to_groups = graph.affinities @ membership(group_sizes)
    affinities = members @ to_groups
    affinities *= len(group_sizes) / n

    former = None if former is None else of_groups(former, members)
    y = _start(graph, method, groups_in_cell, affinities, former, rng)
    y = _smoothed(y, affinities, affinities, affinities)
    y = _shaken(y, _START_SCALE, rng)

    last = max(method.early_exaggeration, method.exaggeration)
    # Larger data has more links to a cluster, and needs a stronger pull before any of it moves.
    first = max(np.sqrt(n) / 4, _FIRST_EXAGGERATION, last)
    exaggeration = np.geomspace(first, last, 160)[0 if former is None else 80 :]
    schedule = Schedule(exaggeration, np.sqrt(exaggeration), momentum=0.85, rate=1)
    loss = _groups_loss(method, affinities, np.append(0, np.cumsum(groups_in_cell)), cost, workers)
    if former is not None:
        loss = replace(loss, near=(Anchors(former),))
    for record in descend(y, loss, schedule):
        _keep_spread(y)
        report("Placing clusters", 0.25 + 0.1 * record.step / len(exaggeration))
    y = _smoothed(y, to_groups, graph.affinities)
    # Any wider, and neighbours could not hold each other. Much narrower, and branches would cross.
    widest = max(n**0.5 / 30, 10)
    return _shaken(y, min(float(y.std(axis=0).max()), widest) or _START_SCALE, rng)


def _start(
    graph: Graph, method: Method, counts: Ints, affinities: sparse.csr_array,
    former: Floats | None, rng: np.random.Generator,
) -> Floats:  # fmt: skip
    """A first position for the samples or groups, of which each cell has so many."""
    cell = np.repeat(np.arange(len(counts)), counts)
    if former is not None:
        return filled_in(former, affinities, cell, graph.cell_squared)
    if method.init == "random":
        return rng.standard_normal((len(cell), method.dims))
    squared = graph.straight_squared if method.init == "pca" else graph.cell_squared
    cells, spare = np.hsplit(
        cell_positions(squared, np.diff(graph.cells.starts), 2 * method.dims), 2
    )
    if method.is_geodesic and method.init != "pca":
        # Separate sheets have their widths on separate axes. One that starts as a line may twist.
        cells = cells + spare[:, ::-1] / 2
    return cells[cell]


def _keep_spread(y: Floats) -> None:
    """Centre y and stretch its thin directions, in place.

    Exaggeration shrinks some directions exponentially, or all of them where the data has no
    clusters. Left alone, what they hold would sink below float32's precision.
    """
    y -= y.mean(axis=0)
    variances, axes = np.linalg.eigh(np.einsum("ia,ib->ab", y, y, dtype=np.float64) / len(y))
    spreads = np.sqrt(np.maximum(variances, 0))
    least = max(_THINNEST * spreads.max(), _START_SCALE)
    # The limit spares directions that hold nothing but rounding.
    stretch = least / np.clip(spreads, least / 100, least)
    y[:] = np.einsum("ia,ab->ib", y, (axes * stretch) @ axes.T)


def _smoothed(y: Floats, *graphs: sparse.csr_array) -> Floats:
    """Average y over each graph's rows in turn."""
    y = y.astype(np.float32)
    for links in graphs:
        y = links @ y / links.sum(axis=1)[:, None]
    return y


def _shaken(y: Floats, scale: float, rng: np.random.Generator) -> Floats:
    """y centred and brought to `scale`, with a little noise: equal points could never part."""
    y = y - y.mean(axis=0, dtype=np.float64)
    y = y / (y.std(axis=0).max() or 1) + 1e-4 * rng.standard_normal(y.shape)
    return np.ascontiguousarray(y * scale, np.float32)
