"""Which solver suits which bins."""

from wassermap.transport.pairwise.any_cost import GeneralSolver
from wassermap.transport.pairwise.bins import Bins
from wassermap.transport.pairwise.histogram_rows import Rows, filled_share
from wassermap.transport.pairwise.on_line import AreaSolver, QuantileSolver
from wassermap.transport.pairwise.pair_solver import Solver

_MOSTLY_EMPTY = 0.01  # with fewer bins filled, skipping the empty ones beats vector arithmetic


def solver_for(bins: Bins, reg: float, *histograms: Rows) -> Solver:
    if reg or bins.positions is None or bins.positions.shape[1] > 1:
        return GeneralSolver(bins, reg)
    if bins.p == 1 and max(map(filled_share, histograms)) > _MOSTLY_EMPTY:
        return AreaSolver(bins.positions[:, 0])
    return QuantileSolver(bins.positions[:, 0], bins.p)
