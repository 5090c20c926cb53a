"""Maps of AnnData objects, stored where scanpy looks for them."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from wassermap.errors import InputError
from wassermap.io.formats.h5ad import usual_representation
from wassermap.maps.wtsne import WtSNE
from wassermap.parameters import check_number
from wassermap.wording import find_name


def embed_anndata(
    adata: Any,
    estimator: Any = None,
    *,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    neighbors_key: str | None = None,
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
    neighbors_key : map the graph that `scanpy.pp.neighbors` or a batch correction stored under
        this key, usually "neighbors". The estimator's metric becomes "precomputed"
    key_added : store the map in `obsm[key_added]` and its settings in `uns[key_added]`
    copy : return a changed copy, instead of changing `adata` and returning None
    """
    if not hasattr(adata, "obsm"):
        raise InputError(
            f"Give an AnnData object, as anndata.read_h5ad returns, not {type(adata).__name__}."
        )
    estimator = WtSNE() if estimator is None else estimator
    if isinstance(estimator, type) or not hasattr(estimator, "fit_transform"):
        raise InputError(f"The estimator must be a transformer, as WMap() is, not {estimator!r}.")
    if neighbors_key is None:
        use_rep, matrix = _representation(adata, use_rep, n_pcs)
    elif (use_rep, n_pcs) != (None, None):
        raise InputError("neighbors_key maps a finished graph. Leave out use_rep and n_pcs.")
    elif "metric" not in estimator.get_params():
        raise InputError(f"{type(estimator).__name__} cannot map a graph of neighbours.")
    else:
        matrix = _graph(adata, neighbors_key)
        estimator.set_params(metric="precomputed")
    embedding = np.asarray(estimator.fit_transform(matrix))

    if copy:
        adata = adata.to_memory(copy=True) if adata.isbacked else adata.copy()
    name = type(estimator).__name__.lower()
    settings = estimator.get_params() | {"use_rep": use_rep, "n_pcs": n_pcs}
    settings["neighbors_key"] = neighbors_key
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


def _graph(adata: Any, key: str) -> Any:
    """The distances that `uns[key]` names, as scanpy finds them."""
    graphs = {
        name: entry.get("distances_key", "distances")
        for name, entry in adata.uns.items()
        if hasattr(entry, "get") and ("distances_key" in entry or name == "neighbors")
    }
    if not graphs:
        raise InputError("The AnnData object has no graph. Run scanpy.pp.neighbors first.")
    names = list(graphs)
    wanted = graphs[names[find_name(key, names, "graph in uns", "The AnnData object")]]
    stored = list(adata.obsp)
    name = stored[find_name(wanted, stored, "entry of obsp", "The AnnData object")]
    return sparse.csr_array(adata.obsp[name])
