"""AnnData files. Only the chosen matrix and the names of its rows and columns are read."""

from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wassermap.errors import InputError
from wassermap.extras import import_extra
from wassermap.io.formats.numpy_matlab import check_finite, check_shape
from wassermap.io.options import ReadOptions
from wassermap.io.samples import Samples
from wassermap.spectra.axis import MAX_VALUES, check_size
from wassermap.spectra.metadata import numbered, text_ids
from wassermap.wording import find_name, listing, select_names

_MOST_DENSIFIED = 2**24  # values of a sparse matrix. Dense rows suit every method
_MOST_PLAIN_VARIABLES = 50  # as in scanpy


def usual_representation(n_variables: int, obsm: Container[str]) -> str:
    return "X_pca" if n_variables > _MOST_PLAIN_VARIABLES and "X_pca" in obsm else "X"


def read_h5ad(path: Path, options: ReadOptions, features: Sequence[str]) -> Samples:
    """Samples from X, a layer or an entry of obsm, with obs as their metadata."""
    read = import_extra("anndata", "anndata", f"Reading {path}").io.read_elem
    import h5py  # comes with anndata
    from scipy import sparse

    with h5py.File(path, "r") as file:
        if "obs" not in file or "var" not in file:
            raise InputError(f"{path} is no AnnData file. Save it with adata.write_h5ad.")
        places = _matrix_places(file)
        for place in "obs", "var":
            _check_frame(file[place], path)
        obs = pd.DataFrame(read(file["obs"]))
        variables = pd.DataFrame(read(file["var"])).index
        by_name = features or options.dropped.among(variables)
        usual = "X" if by_name else usual_representation(len(variables), file.get("obsm", ()))
        names = list(places)
        name = names[find_name(options.array or usual, names, "matrix", str(path))]
        _check_declared(file[places[name]], path)
        values = read(file[places[name]])
        is_obsm = places[name].startswith("obsm/")

    if isinstance(values, pd.DataFrame):
        variables = values.columns
        values = values.infer_objects().to_numpy()
    elif is_obsm:
        values = values if sparse.issparse(values) else values.reshape(len(values), -1)
        variables = [f"{name}[{column}]" for column in range(values.shape[1])]
    if values.dtype.kind not in "biuf" or values.shape[0] != len(obs) or 0 in values.shape:
        raise InputError(f"{path}: '{name}' ({values.dtype}, {values.shape}) holds no features.")
    titles = [str(title) for title in variables]
    if sparse.issparse(values):
        values = sparse.csr_array(values)
    dropped = options.dropped.among(titles)
    if features or dropped:
        named = select_names(features, titles, "variable", str(path))
        chosen = [column for column in named or range(len(titles)) if titles[column] not in dropped]
        if not chosen:
            raise InputError(f"{path}: --drop leaves no variable to use as a feature.")
        values = values[:, chosen]
        titles = [titles[column] for column in chosen]
    if sparse.issparse(values) and values.shape[0] * values.shape[1] <= _MOST_DENSIFIED:
        values = values.toarray()

    if obs.index.name and options.dropped.among([obs.index.name]):
        obs.index = pd.Index(numbered(len(obs)))
    obs = options.dropped.removed_from(obs)
    ids, id_name, meta = _split_obs(obs, options.id_column, str(path))
    check_finite(values, ids, f"{path}, matrix '{name}'", options.fill_gaps)
    note = f"The features are those of '{name}'."
    if others := [other for other in names if other != name]:
        note += f" --array chooses another: {listing(others)}."
    return Samples(
        source=str(path),
        values=values,
        features=tuple(titles),
        ids=ids,
        id_name=id_name,
        meta=meta,
        notes=(note,),
    )


def _matrix_places(file: Any) -> dict[str, str]:
    """Where each matrix lies in the file, by the name that a user knows it by."""
    places = {"X": "X"} if "X" in file else {}
    for group in "obsm", "layers":
        for name in file.get(group, ()):
            places[f"{group}/{name}" if name in places else name] = f"{group}/{name}"
    return places


def _check_frame(stored: Any, path: Path) -> None:
    index = stored.get(stored.attrs["_index"]) if "_index" in stored.attrs else stored
    check_size(getattr(index, "size", 0), len(stored.attrs.get("column-order", ())) + 1, str(path))


def _check_declared(stored: Any, path: Path) -> None:
    """A compressed file of a few bytes can declare any size."""
    if hasattr(stored, "shape"):
        check_shape(stored.shape, path)
    elif "indptr" in stored:
        check_size(1, stored.attrs.get("shape", (1, 1))[1], str(path))
        if (n_stored := stored["data"].size) > MAX_VALUES:
            raise InputError(
                f"{path}: its {n_stored:,} values other than zero are above the limit of "
                f"{MAX_VALUES:,}. Map principal components instead, as in --array X_pca."
            )
    else:
        _check_frame(stored, path)


def _split_obs(
    obs: pd.DataFrame, id_column: str | None, source: str
) -> tuple[np.ndarray, str, pd.DataFrame]:
    """The IDs, their name, and the other columns in the plain types that a table would give."""
    ids = obs.index
    id_name = str(obs.index.name or "id")
    meta = pd.DataFrame(
        {str(name): pd.Series(np.asarray(column)) for name, column in obs.items()},
        index=range(len(obs)),
    )
    if id_column is not None:
        id_name = meta.columns[find_name(id_column, list(meta.columns), "column of obs", source)]
        ids = meta.pop(id_name)
    return text_ids(ids), id_name, meta
