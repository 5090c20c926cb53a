"""What sets one kind of map apart from another."""

from dataclasses import dataclass

from wassermap.errors import InputError

PURE_LIMIT = 2000
GAUSSIAN_LIMIT = 20_000


@dataclass(frozen=True)
class Method:
    dims: int
    perplexity: float
    kl_weight: float = 1.0
    transport_weight: float = 0.0
    distance_weight: float = 0.0
    has_ties: bool = True
    early_exaggeration: float = 12.0
    exaggeration: float = 1.0
    max_iter: int | None = None
    init: str | None = None
    is_geodesic: bool = False
    has_flow: bool = False
    balance_map: bool = False
    is_gaussian: bool = False

    @property
    def is_pure(self) -> bool:
        return self.kl_weight == 0

    def check_size(self, n: int) -> None:
        if self.is_pure and n > PURE_LIMIT:
            raise InputError(
                f"kl_weight=0 takes at most {PURE_LIMIT:,} distinct samples, not {n:,}, because "
                "its time grows with their cube. Keep the default kl_weight, or map a subset."
            )
        if self.is_gaussian and n > GAUSSIAN_LIMIT:
            raise InputError(
                f"SNE takes at most {GAUSSIAN_LIMIT:,} distinct samples, not {n:,}, because its "
                "time grows with their square. Use TSNE, or map a subset."
            )
