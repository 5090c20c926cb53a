"""Maps of AnnData objects, stored where scanpy looks for them."""

from collections.abc import Container
from numbers import Real
from typing import Any

import numpy as np

from wassermap.errors import InputError
from wassermap.parameters import check_number
from wassermap.wording import find_name

_MOST_PLAIN_VARIABLES = 50  # as in scanpy


def usual_representation(n_variables: int, obsm: Container[str]) -> str:
    return "X_pca" if n_variables > _MOST_PLAIN_VARIABLES and "X_pca" in obsm else "X"


def embed_anndata(
    adata: Any,
    estimator: Any = None,
    *,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> Any:
    """Map the observations of an AnnData object, in the manner of `scanpy.tl.tsne`.

    The map goes to `obsm["X_wtsne"]` and its settings to `uns["wtsne"]["params"]`, so that
    `scanpy.pl.embedding(adata, "wtsne")` draws it. Another estimator's are named after its class.

    Parameters
    ----------
    adata : the AnnData object
    estimator : a transformer such as `WMap(perplexity=30)`; by default `WtSNE()`. It is fitted
    use_rep : "X" or a key of `obsm`. By default "X_pca" if it exists and there are more than
        50 variables, and else "X". No PCA is computed
    n_pcs : use only this many columns of `use_rep`, or of "X_pca". 0 means "X"
    key_added : store the map in `obsm[key_added]` and its settings in `uns[key_added]`
    copy : return a changed copy, instead of changing `adata` and returning None
    """
    if not hasattr(adata, "obsm"):
        raise InputError(
            f"Give an AnnData object, as anndata.read_h5ad returns, not {type(adata).__name__}."
        )
    if estimator is None:
        from wassermap.maps.wtsne import WtSNE

        estimator = WtSNE()
    if isinstance(estimator, type) or not hasattr(estimator, "fit_transform"):
        raise InputError(f"The estimator must be a transformer, as WMap() is, not {estimator!r}.")
    use_rep, matrix = _representation(adata, use_rep, n_pcs)
    embedding = np.asarray(estimator.fit_transform(matrix))

    if copy:
        adata = adata.to_memory(copy=True) if adata.isbacked else adata.copy()
    name = type(estimator).__name__.lower()
    settings = estimator.get_params() | {"use_rep": use_rep, "n_pcs": n_pcs}
    storable = {key: value for key, value in settings.items() if isinstance(value, str | Real)}
    adata.obsm[key_added or f"X_{name}"] = embedding
    adata.uns[key_added or name] = {"params": storable}
    return adata if copy else None


def _representation(adata: Any, use_rep: str | None, n_pcs: int | None) -> tuple[str, Any]:
    if n_pcs is not None:
        check_number("n_pcs", n_pcs, 0, whole=True)
        use_rep = use_rep or ("X_pca" if n_pcs else "X")
    names = [*adata.obsm] if adata.X is None else ["X", *adata.obsm]
    wanted = use_rep or usual_representation(adata.n_vars, adata.obsm)
    name = names[find_name(wanted, names, "representation", "The AnnData object")]
    if name == "X":
        return name, adata.X.to_memory() if hasattr(adata.X, "to_memory") else adata.X  # on disk
    matrix = adata.obsm[name]
    if n_pcs:
        check_number(f"n_pcs for {name}", n_pcs, 1, matrix.shape[1])
        matrix = getattr(matrix, "iloc", matrix)[:, :n_pcs]
    return name, matrix
