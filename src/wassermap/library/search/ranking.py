"""Ranking the lots for each target, and reaching a verdict."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from wassermap.io.options import as_names
from wassermap.library.contents import Contents
from wassermap.library.models.spaces import MapSpace
from wassermap.library.search.blends import CANDIDATES, MOST_PARTS, best_blend
from wassermap.library.search.filters import Conditions, Tolerances, refusals, tolerances
from wassermap.library.search.findings import (
    CLOSE,
    NONE_LEFT,
    OUTSIDE,
    TOO_FAR,
    Blend,
    Finding,
    Search,
)
from wassermap.library.search.targets import Targets
from wassermap.parameters import check_number
from wassermap.wording import listing

_OWN_ID = "it has the target's ID"
_OWN_SCAN = "it holds a scan of the target"


class Ranking:
    def __init__(
        self,
        library: Contents,
        targets: Targets,
        where: Conditions,
        within: Tolerances,
        max_distance: float | None,
    ) -> None:
        self._library = library
        self._targets = targets
        self._where = as_names(where)
        self._ids = library.lots.spectra.ids
        self._refusals = refusals(library.lots.spectra, self._where)
        self._tolerances = tolerances(within, library.settings.properties)
        if max_distance is not None:
            check_number("max_distance", max_distance, 0)
        self._max_distance = (
            library.fit.scale.max_distance if max_distance is None else max_distance
        )

    def search(self, k: int, blend: int | None) -> Search:
        check_number("k", k, 1, whole=True)
        if blend is not None:
            check_number("The number of lots in a blend", blend, 1, MOST_PARTS, whole=True)
        findings = [self._finding(row, k, blend) for row in range(len(self._targets.lots))]
        limits = [f"{t.name} within {t.amount:g}{'%' * t.is_percent}" for t in self._tolerances]
        return Search(
            self._library, self._targets, findings, self._max_distance, [*self._where, *limits]
        )

    def _finding(self, target: int, k: int, most_parts: int | None) -> Finding:
        distances = cdist(self._targets.placed.points[[target]], self._library.placed.points)[0]
        order = np.argsort(distances, kind="stable")
        reasons = self._unavailable(target)
        available = order[reasons[order] == ""]
        wanted = self._targets.placed.chemistry[target]
        for tolerance in self._tolerances:
            is_broken = tolerance.is_broken(self._library.placed.chemistry, wanted)
            reasons[is_broken & (reasons == "")] = tolerance.reason()
        places = np.flatnonzero(reasons[order] == "")[:k]
        rows = order[places]
        nearer = order[: places[-1] if len(places) else k]
        nearer = nearer[reasons[nearer] != ""]
        if not self._targets.are_new:
            nearer = nearer[reasons[nearer] != _OWN_ID]
        left_out = {
            "id": self._ids[nearer],
            "distance": distances[nearer],
            "reason": reasons[nearer],
        }

        is_outside = self._targets.are_outside[target]
        verdicts = [OUTSIDE if is_outside else self._verdict(d) for d in distances[rows]]
        verdict = OUTSIDE if is_outside else verdicts[0] if verdicts else NONE_LEFT
        blend = None
        if most_parts is not None and len(available) and not is_outside:
            blend = self._blend(target, available[:CANDIDATES], most_parts)
        return Finding(
            self._targets.lots.spectra.ids[target],
            verdict,
            *self._words(target, verdict, rows, distances[rows]),
            rows,
            distances[rows],
            verdicts,
            pd.DataFrame(left_out),
            blend,
        )

    def _verdict(self, distance: float) -> str:
        return CLOSE if distance <= self._max_distance else TOO_FAR

    @cached_property
    def _rows_by_folded_id(self) -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        for row, name in enumerate(self._ids):
            rows.setdefault(name.casefold(), []).append(row)
        return rows

    def _unavailable(self, target: int) -> np.ndarray:
        """Why each lot cannot be used at all. Tolerances apart: a blend may make up for those."""
        reasons = self._refusals.copy()
        reasons[self._library.lots.sharing_a_scan(self._targets.lots, target)] = _OWN_SCAN
        for name in self._targets.own_names(target, self._library.settings.replicates):
            alike = self._rows_by_folded_id.get(name.casefold(), [])
            reasons[[row for row in alike if self._ids[row] == name] or alike] = _OWN_ID
        return reasons

    def _blend(self, target: int, candidates: np.ndarray, most_parts: int) -> Blend | None:
        library = self._library
        point = self._targets.placed.points[target]
        chemistry = library.placed.chemistry[candidates]
        wanted = self._targets.placed.chemistry

        def is_allowed(parts: np.ndarray, shares: np.ndarray) -> np.ndarray:
            allowed = np.ones(len(parts), bool)
            if self._tolerances:
                mixed = np.einsum("si,sij->sj", shares, chemistry[parts])
                for tolerance in self._tolerances:
                    allowed &= ~tolerance.is_broken(mixed, wanted[target])
            return allowed

        is_map = isinstance(library.fit.space, MapSpace)
        offsets = library.placed.points[candidates] - point
        if is_map:  # a mixture's spectrum lies between its parts'; its place on a map need not
            features = library.preprocessed(library.lots.spectra[candidates])
            offsets = features - library.preprocessed(self._targets.lots.spectra[target])
        parts, shares = best_blend(offsets, most_parts, is_allowed)
        if not len(parts):
            return None
        gap = shares @ offsets[parts]
        if is_map:
            gap = library.fit.space.transform(shares[None] @ features[parts]) - point
        distance = float(np.linalg.norm(gap))
        rows = candidates[parts]
        expected = shares @ chemistry[parts]
        return Blend(rows, self._ids[rows], shares, distance, expected, self._verdict(distance))

    def _words(
        self, target: int, verdict: str, rows: np.ndarray, distances: np.ndarray
    ) -> tuple[str, str]:
        name = self._targets.lots.spectra.ids[target]
        scale = self._library.fit.scale
        if verdict == OUTSIDE:
            t2, q = self._targets.limit_ratios[target]
            return f"No substitute: {name} is outside the library", (
                f"Its spectrum is unlike those of the library's lots (T2 at {t2:.1f} and Q at "
                f"{q:.1f} times their limits), so the nearest lots mean little. It may be another "
                "material, a faulty scan, or a scan from another instrument."
            )
        if verdict == NONE_LEFT:
            return f"No substitute: no lot qualifies for {name}", (
                "Every other lot fails a filter or a tolerance. Loosen them."
            )
        best = self._ids[rows[0]]
        if verdict == TOO_FAR:
            return f"No substitute: no lot is close enough to {name}", (
                f"The nearest that qualifies, {best}, is at {distances[0]:.3g}. "
                f"Close means within {self._max_distance:.3g}."
            )
        farther = min(100 - scale.percentile(distances[0]), 99.9)
        text = f"The two are more alike than {farther:.1f}% of the pairs of lots in the library"
        if scale.noise:
            times = distances[0] / scale.noise
            text += f", and differ {times:.1f} times as much as two scans of one lot"
        if len(others := self._ids[rows[1:][distances[1:] <= self._max_distance]]):
            text += f". Also close: {listing(others)}"
        if self._library.fit.backtest.has_skill is False:
            text += ". Caution: in the backtest, this library's hits were no better than chance"
        return f"Best substitute for {name}: {best}", text + "."
