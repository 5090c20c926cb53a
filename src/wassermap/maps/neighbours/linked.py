"""Neighbours from a user's graph. A list that is too short ends in infinitely far entries."""

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.maps.metrics.points import Links
from wassermap.maps.neighbours.brute_force import INDEX_BITS, Neighbours, insert
from wassermap.maps.neighbours.cells import Cells, sort_into_tiles
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import LANES, full, load, store
from wassermap.runtime.threads import Workers

_SKETCH_DEPTH = 0, 0  # vectors in a row of the sketch
_FOLLOWED_LINKS = 12
_DIFFUSION_STEPS = 8
_SEEDS = 215, 30, 10  # later ones go to pieces that had none; the last cell takes what is left
_MOST_LINKS_TO_A_SEED = 1000


def between_samples(links: Links, k: int) -> Links:
    """Where rows have fewer than k links, each link counts for both of its ends."""
    graph = links.squared
    if np.diff(graph.indptr).min() > k:
        return links
    graph = graph.copy()  # SciPy sorts it in place, and shares the user's columns
    graph.data += 1e-30  # or a stored zero would count as no link
    return Links(graph.maximum(graph.T).tocsr())


def among_links(
    links: Links, k: int, workers: Workers, f: Floats | None = None, *, is_new: bool = False
) -> Neighbours:
    """Each sample's k nearest, under the potentials f. Unless it is new, it is not among them."""
    graph = links.squared
    found = Neighbours(links.size, max(min(k, np.diff(graph.indptr).max()), 1))
    own = np.full(links.size, -1, np.int32) if is_new else np.arange(links.size, dtype=np.int32)
    f = np.zeros(max(graph.shape), np.float32) if f is None else f
    rows = graph.indptr.astype(np.int64), graph.indices, graph.data
    workers.over(links.size, 4096, _list_links, *rows, own, f, found.entries)
    found.squared[np.isinf(found.squared[:, 0]), 0] = 1  # a lone sample is linked to itself
    return found


@kernel
def _list_links(
    start: int, stop: int, starts: Ints, columns: Ints, squared: Floats, own: Ints, f: Floats,
    entries: Ints,
) -> None:  # fmt: skip
    for i in range(start, stop):
        for at in range(starts[i], starts[i + 1]):
            j = columns[at]
            reduced = np.float32(max(squared[at] - f[i] - f[j], 0))
            entry = np.int64(reduced.view(np.int32)) << 32 | j
            if j != own[i] and entry < entries[i, 0]:
                insert(entries[i], entry)
        for slot in range(entries.shape[1]):
            if entries[i, slot] & INDEX_BITS == INDEX_BITS:
                entries[i, slot] += max(own[i], 0) - INDEX_BITS


def renumbered(found: Neighbours, order: Ints, workers: Workers) -> Neighbours:
    """The same lists, for the samples in this order."""
    moved = Neighbours(*found.entries.shape)
    workers.over(
        len(order), 8192, _renumber, found.entries, order, np.argsort(order), moved.entries
    )
    return moved


@kernel
def _renumber(start: int, stop: int, entries: Ints, order: Ints, place: Ints, out: Ints) -> None:
    for i in range(start, stop):
        for slot, entry in enumerate(entries[order[i]]):
            out[i, slot] = entry - (entry & INDEX_BITS) + place[entry & INDEX_BITS]


def cells_of_links(found: Neighbours, workers: Workers, rng: np.random.Generator) -> Cells:
    """Each sample joins the seed that is the fewest links away, so that a cell is of one piece."""
    index = np.ascontiguousarray(found.index[:, :_FOLLOWED_LINKS])
    cell = np.full(len(index), -1, np.int16)
    for count in _SEEDS:
        seeds = rng.permutation(np.flatnonzero(cell < 0))[:count]
        cell[seeds] = cell.max() + 1 + np.arange(len(seeds))
        _grow(cell, index)
    cell[cell < 0] = cell.max() + 1
    cells = Cells.of(cell)
    sort_into_tiles(cells, _diffusion_sketch(index, workers, rng), workers)
    return cells


def _grow(cell: Ints, index: Ints) -> None:
    waiting = np.flatnonzero(cell < 0)
    for _ in range(_MOST_LINKS_TO_A_SEED):
        around = cell[index[waiting]]
        cell[waiting] = around[np.arange(len(waiting)), np.argmax(around >= 0, axis=1)]
        if not (is_reached := cell[waiting] >= 0).any():
            return
        waiting = waiting[~is_reached]


def _diffusion_sketch(index: Ints, workers: Workers, rng: np.random.Generator) -> Floats:
    """Noise, averaged again and again over the links, until it is alike among near samples."""
    sketch = rng.random((len(index), LANES * len(_SKETCH_DEPTH)), np.float32)
    former = np.empty_like(sketch)
    for _ in range(_DIFFUSION_STEPS):
        former, sketch = sketch, former
        workers.over(len(index), 4096, _average, index, former, sketch)
    return sketch


@kernel
def _average(start: int, stop: int, index: Ints, rows: Floats, out: Floats) -> None:
    width = rows.shape[1]
    for i in range(start, stop):
        summed = full(0, _SKETCH_DEPTH) + load(rows, i * width, _SKETCH_DEPTH)
        for j in index[i]:
            summed += load(rows, j * width, _SKETCH_DEPTH)
        store(out, i * width, summed / (1 + index.shape[1]))
