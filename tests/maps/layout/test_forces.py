"""The fast forces against dense formulas, and the gradients against finite differences."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import entr, logsumexp, rel_entr
from scipy.stats import rankdata

import wassermap as wm
from wassermap.arrays import membership
from wassermap.maps.graph.affinities import conditional_affinities
from wassermap.maps.graph.build import build_graph
from wassermap.maps.layout.cell_forces import _add_distance_gradient
from wassermap.maps.layout.ground_cost import plain_cost, rank_cost
from wassermap.maps.layout.kl import KLTerm
from wassermap.maps.layout.repulsion import Repulsion
from wassermap.maps.layout.transport_term import (
    REG,
    DebiasedTransportTerm,
    TransportTerm,
    _MapCells,
    _share_out,
)
from wassermap.maps.method import Method
from wassermap.maps.metrics.points import Dense
from wassermap.maps.metrics.tiles import squared_distances
from wassermap.runtime.threads import Workers

WORKERS = Workers()


def graph_of(x, dims=2, perplexity=5):
    method = Method(dims, perplexity, 1, 2)
    return build_graph(Dense(x.astype(np.float32)), method, WORKERS)


def map_kernel(y):
    w = 1 / (1 + cdist(y, y, "sqeuclidean"))
    np.fill_diagonal(w, 0)
    return w


def dense_kl(p, y):
    w = map_kernel(y)
    return rel_entr(p, len(y) * w / w.sum()).sum()


def row_transport(p, q, cost):
    """sum_i min <plan, cost> + REG KL(plan | p_i x q_i), by Sinkhorn's steps in float64."""
    kernel, v = np.exp(-cost / REG), np.ones_like(q)
    for _ in range(3000):
        u = p / (v @ kernel)
        v = q / (u @ kernel)
    plans = u[:, :, None] * kernel * v[:, None, :]
    return np.sum(plans * cost) + REG * rel_entr(plans, p[:, :, None] * q[:, None, :]).sum()


def rows_of(matrix):
    return matrix / matrix.sum(axis=1, keepdims=True)


def assert_is_gradient(gradient, function, y):
    for direction in np.random.default_rng(1).normal(size=(3, *y.shape)):
        slope = (function(y + 1e-5 * direction) - function(y - 1e-5 * direction)) / 2e-5
        assert np.sum(gradient * direction) == pytest.approx(
            slope, abs=2e-3 * float(np.linalg.norm(gradient))
        )


@pytest.fixture(params=[1, 2, 6])
def small(request):
    rng = np.random.default_rng(0)
    graph = graph_of(rng.normal(size=(40, 5)), request.param)
    y = rng.normal(size=(40, request.param)).astype(np.float32)
    return graph, graph.affinities.toarray().astype(float), y


def test_kl_value_and_gradient(small):
    graph, p, y = small
    gradient, value = KLTerm(graph.affinities, y.shape[1], WORKERS).evaluate(y, 1.0, True)
    assert 40 * value == pytest.approx(dense_kl(p, y), rel=1e-5)
    assert_is_gradient(gradient, lambda y: dense_kl(p, y), y)


@pytest.mark.parametrize(
    ("term", "ground"), [(TransportTerm, rank_cost), (DebiasedTransportTerm, plain_cost)]
)
def test_transport_value_and_gradient(small, term, ground):
    graph, p, y = small
    p, cost = rows_of(p), ground(graph.cell_squared, np.ones(40, int))

    def dense(y):
        q = rows_of(map_kernel(y))
        bias = row_transport(q, q, cost) + row_transport(p, p, cost)
        return row_transport(p, q, cost) - (bias / 2 if term is DebiasedTransportTerm else 0)

    fast = term(graph.affinities.copy(), graph.cells.starts, cost, y.shape[1], WORKERS)
    gradient, value = fast.evaluate(y, 1000, True)
    assert 40 * value == pytest.approx(dense(y), rel=1e-3)
    assert_is_gradient(gradient, dense, y)


@pytest.mark.parametrize("most_cells", [6, 3])
def test_the_force_over_cells_is_the_gradient_of_its_own_formula(most_cells):
    """With the cells' spreads held fixed, and no member so far out that its share fades."""
    rng = np.random.default_rng(0)
    graph = graph_of(rng.normal(size=(40, 5)))
    starts = np.array([0, 3, 10, 11, 20, 32, 40])
    members = np.eye(6)[np.repeat(range(6), np.diff(starts))]
    sizes = members.sum(axis=0)
    y = (3 * members @ rng.normal(size=(6, 2)) + rng.uniform(-1, 1, (40, 2))).astype(np.float32)
    cost = cdist(*[rng.random((6, 2))] * 2)
    p = graph.affinities.toarray() @ members
    p = rows_of(p * (p >= np.sort(p)[:, [-most_cells]]))

    def to_centres(y):
        return cdist(y, members.T @ y / sizes[:, None], "sqeuclidean")

    spreads = (members * to_centres(y)).sum(axis=0) / sizes

    def dense(y):
        return row_transport(p, rows_of((sizes - members) / (1 + spreads + to_centres(y))), cost)

    fast = TransportTerm(
        sparse.csr_array(graph.affinities @ members), starts, cost, 2, WORKERS, most_cells
    )
    gradient, value = fast.evaluate(y, 1000, True)
    assert 40 * value == pytest.approx(dense(y), rel=1e-3)
    assert_is_gradient(gradient, dense, y)


def test_transport_over_cells_follows_the_one_over_samples(digits):
    graph = graph_of(digits[0], perplexity=20)
    x = Dense(digits[0][graph.cells.order].astype(np.float32))
    y = np.ascontiguousarray(wm.TSNE().fit_transform(x.values), np.float32) / 10
    by_cell = rank_cost(graph.cell_squared, np.diff(graph.cells.starts))
    by_sample = rank_cost(squared_distances(x, x, WORKERS), np.ones(x.size, int))
    fast, exact = (
        TransportTerm(
            graph.affinities @ membership(np.diff(cells)), cells, cost, 2, WORKERS
        ).evaluate(y, 30, False)[0]
        for cells, cost in [(graph.cells.starts, by_cell), (np.arange(x.size + 1), by_sample)]
    )
    assert np.corrcoef(fast.ravel(), exact.ravel())[0, 1] > 0.8
    assert np.linalg.norm(fast) == pytest.approx(np.linalg.norm(exact), rel=0.25)


@pytest.mark.parametrize("dims", [2, 3, 6])
def test_tree_sums_match_exact_ones_while_the_map_moves(dims, clusters):
    y = wm.TSNE(dims).fit_transform(clusters(3000)[0])
    y[0] = 1e4  # one far point must not blur the rest
    v = np.random.default_rng(0).uniform(0.5, 2, len(y)).astype(np.float32)
    repulsion = Repulsion(len(y), dims, WORKERS)
    for _ in range(3):
        y = 1.01 * y + np.random.default_rng(0).normal(size=y.shape) / 20
        repulsion.move_to(y.astype(np.float32), v)
        mass, push = repulsion.sums()
        w = map_kernel(y)
        exact = (w**2 @ v)[:, None] * y - (w**2 * v) @ y
        assert mass.sum() == pytest.approx(np.sum(w @ v), rel=0.01)
        assert np.linalg.norm(push - exact) < 0.03 * np.linalg.norm(exact)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_affinities_have_the_perplexity_asked_for(scale):
    squared = scale * np.sort(np.random.default_rng(0).exponential(size=(50, 60)))
    squared[:, -1] *= 1e10
    rows = conditional_affinities(squared, 20, WORKERS)
    np.testing.assert_allclose(np.exp(entr(rows).sum(axis=1)), 20, rtol=1e-3)
    np.testing.assert_allclose(logsumexp(np.log(rows), axis=1), 0, atol=1e-5)
    precision = np.log(rows[:, :1] / rows[:, 20:30]) / (squared[:, 20:30] - squared[:, :1])
    np.testing.assert_allclose(precision / precision[:, :1], 1, rtol=1e-3)


def test_the_cost_between_cells_follows_from_their_members_distances(digits):
    graph = graph_of(digits[0])
    sizes = np.diff(graph.cells.starts)
    shares = np.eye(len(sizes)).repeat(sizes, axis=0) / sizes
    x = digits[0][graph.cells.order]
    mean_squared = shares.T @ cdist(x, x, "sqeuclidean") @ shares
    np.testing.assert_allclose(graph.cell_squared, mean_squared, rtol=1e-4, atol=1e-2)

    by_sample = graph.cell_squared.repeat(sizes, axis=0).repeat(sizes, axis=1)
    closer = (rankdata(by_sample).reshape(by_sample.shape) - 0.5) / by_sample.size
    firsts = np.ix_(graph.cells.starts[:-1], graph.cells.starts[:-1])
    np.testing.assert_allclose(rank_cost(graph.cell_squared, sizes), 5 * closer[firsts] ** 4)


def test_an_outlying_member_gets_less_of_its_cells_force():
    y = np.zeros((20, 1), np.float32)
    y[0] = 20
    centre, spread = 1, 19
    moments = np.zeros((1, 2, 16), np.float32)
    moments[0, :, 0] = centre, 1 + spread
    cells = _MapCells(
        np.array([0, 20]), np.zeros(20, np.int32), np.full(16, 20, np.float32), moments
    )
    gradient = np.zeros_like(y)
    _share_out(cells, y, np.full_like(moments, 20), gradient, (0,))
    np.testing.assert_allclose(gradient.ravel(), [3 * (1 + spread) / 19**2] + [1] * 19, rtol=1e-6)


def test_the_distance_terms_gradient():
    rng = np.random.default_rng(0)
    centres, in_data = 9 * rng.normal(size=(7, 3)), cdist(*[rng.normal(size=(7, 5))] * 2)
    weights = np.outer(*[rng.random(7)] * 2) * (1 - np.eye(7))
    weights /= weights.sum()
    in_data -= np.sum(weights * in_data)

    def loss(centres):
        in_map = np.sqrt(1 + cdist(centres, centres, "sqeuclidean"))
        in_map -= np.sum(weights * in_map)
        return -np.sum(weights * in_map * in_data) / np.sqrt(1 + np.sum(weights * in_map**2))

    gradient = np.zeros((7, 3))
    _add_distance_gradient(centres.T.copy(), in_data, weights, np.ones(7), gradient)
    assert_is_gradient(gradient, loss, centres)
