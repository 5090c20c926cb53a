"""NumPy and MATLAB files: named arrays, of which one is the matrix of features."""

import math
import re
import zipfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from wassermap.errors import InputError
from wassermap.extras import import_extra
from wassermap.io.guard import check_unpacked, damaged
from wassermap.io.options import ReadOptions
from wassermap.io.samples import FILLING_HINT, Samples
from wassermap.runtime.deferred import pd
from wassermap.runtime.process import quiet_dependencies
from wassermap.spectra.axis import check_size
from wassermap.spectra.headings import is_monotonic, names_axis, names_id
from wassermap.spectra.metadata import numbered, text_ids
from wassermap.spectra.units import quantity_in, settled_quantity, unit_in
from wassermap.wording import find_name, listing

Arrays = dict[str, np.ndarray]
_AXIS_NAME = re.compile(r"axis|^wave|^[wv]n?$|^x$", re.IGNORECASE)
_NUMBERS = "biuf"


def read_npy(file: IO[bytes], size: int, path: Path) -> np.ndarray | None:
    """The array, or None if it is pickled: unpickling would run code from the file."""
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        return None
    check_shape(shape, path)
    if math.prod(shape) * dtype.itemsize > size:
        raise damaged(path, f"it declares an array of shape {shape} but does not hold it")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def check_shape(shape: tuple[int, ...], path: Path) -> None:
    check_size(math.prod(shape[:1]), math.prod(shape[1:]), str(path))


def read_numpy(path: Path) -> tuple[Arrays, list[str]]:
    """The arrays of an npy or npz file, and notes."""
    found = {}
    if path.suffix.lower() == ".npy":
        with path.open("rb") as file:
            found["X"] = read_npy(file, path.stat().st_size, path)
    else:
        with zipfile.ZipFile(path) as archive:
            check_unpacked(archive, path)
            for part in archive.infolist():
                with archive.open(part) as member:
                    name = part.filename.removesuffix(".npy")
                    found[name] = read_npy(member, part.file_size, path)
    arrays = {name: array for name, array in found.items() if array is not None}
    if len(arrays) == len(found):
        return arrays, []
    pickled = listing(name for name in found if name not in arrays)
    note = f"Pickled arrays are never loaded ({pickled}). Save them with astype(str) or float."
    if not arrays:
        raise InputError(f"{path}: {note}")
    return arrays, [note]


def read_matlab(path: Path) -> tuple[Arrays, list[str]]:
    """The variables of a MAT file. The fields of a struct are named "struct.field"."""
    from scipy.io import matlab

    with path.open("rb") as file:
        if matlab.matfile_version(file)[0] == 2:
            variables = _hdf5_variables(path)
        else:
            for _, shape, _ in matlab.whosmat(file):
                check_shape(shape, path)
            variables = matlab.loadmat(file, simplify_cells=True)
    visible = ((name, value) for name, value in variables.items() if not name.startswith("__"))
    return dict(leaf for name, value in visible for leaf in _leaves(name, value)), []


def _hdf5_variables(path: Path) -> dict[str, Any]:
    """Version 7.3 is HDF5, which can also point at other files."""
    reader = import_extra("pymatreader", "matlab", "Reading MATLAB 7.3")
    h5py = import_module("h5py")

    def check(name: str, link: Any) -> None:
        item = file[name] if isinstance(link, h5py.HardLink) else None
        is_array = isinstance(item, h5py.Dataset)
        if item is None or (is_array and (item.external or item.is_virtual)):
            raise InputError(f"{path}: '{name}' points outside the file, which MATLAB never does.")
        if is_array:
            check_shape(item.shape[::-1], path)

    with h5py.File(path) as file:
        links: list[tuple[str, Any]] = []
        file.visititems_links(lambda *link: links.append(link))
        for link in links:
            check(*link)
    with quiet_dependencies():
        return reader.read_mat(path)


def _leaves(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _leaves(f"{name}.{field}", inner)
    elif hasattr(value, "toarray"):
        check_size(value.shape[0], value.shape[1], f"The sparse matrix '{name}'")
        yield name, value.toarray()
    elif not isinstance(value, list) or all(map(np.isscalar, value)):
        array = np.asarray(value)
        if array.dtype.names and array.size == 1:  # an object of a toolbox
            yield from _leaves(name, dict(zip(array.dtype.names, array.item(), strict=True)))
        elif array.dtype.kind != "O":
            yield name, array
        elif all(np.isscalar(cell) for cell in array.flat):
            yield name, np.array(array.tolist())
        else:
            for position, cell in enumerate(array.flat, 1):
                yield from _leaves(f"{name}{{{position}}}", cell)


def _matrix_name(arrays: Arrays, wanted: str | None, source: str) -> str:
    names = list(arrays)
    if wanted is not None:
        return names[find_name(wanted, names, "array", source)]
    matrices = [n for n, a in arrays.items() if a.squeeze().ndim > 1 and a.dtype.kind in _NUMBERS]
    if "X" in matrices or (not matrices and "X" in arrays):
        return "X"
    if len(matrices) == 1:
        return matrices[0]
    vectors = [n for n, a in arrays.items() if a.size > 1 and a.dtype.kind in _NUMBERS]
    if not matrices and len(spectra := [n for n in vectors if not _named_axis(n)]) == 1:
        return spectra[0]
    shapes = listing(f"{name} {arrays[name].shape}" for name in matrices or names)
    problem = "several matrices" if matrices else "no matrix of numbers"
    raise InputError(f"{source} holds {problem}: {shapes}. Choose the features with --array.")


def _named_axis(name: str) -> bool:
    field = name.rpartition(".")[2]
    return names_axis(field) or bool(_AXIS_NAME.search(field))


def _find_axis(vectors: Arrays, shape: tuple[int, ...], layout: str | None) -> str | None:
    """A vector that is named like an axis, or else the one that runs along the rows."""
    # The first scale of a PLS_Toolbox dataset belongs to its samples.
    scales = (name for name in vectors if layout == "columns" or not name.endswith("axisscale{1}"))
    numeric = {name: vectors[name] for name in scales if vectors[name].dtype.kind in "iuf"}
    named = [name for name, v in numeric.items() if _named_axis(name) and len(v) in shape]
    length = shape[0] if layout == "columns" else shape[1]
    running = [n for n, v in numeric.items() if len(v) == length and is_monotonic(v.astype(float))]
    if named := [name for name in named if len(name) > 1 or name in running or 1 in shape]:
        return max(named, key=lambda name: len(numeric[name]) == length)
    return running[0] if len(running) == 1 and shape[0] != shape[1] else None


def array_samples(arrays: Arrays, notes: list[str], source: str, options: ReadOptions) -> Samples:
    """Samples from the matrix. Every other array with a row for each sample is metadata."""
    arrays = _without_dropped(arrays, options)
    name = _matrix_name(arrays, options.array, source)
    values = arrays[name]
    if values.dtype.kind not in _NUMBERS or values.size == 0 or values.ndim == 0:
        raise InputError(f"{source}: '{name}' ({values.dtype}, {values.shape}) holds no features.")
    values = values.reshape(len(values), -1)
    others = {n: _decoded(a.squeeze()) for n, a in arrays.items() if n != name}
    vectors = {n: a.reshape(-1) for n, a in others.items() if a.ndim <= 1 and not a.dtype.names}
    texts = {n.rpartition(".")[2].lower(): str(a) for n, a in others.items() if a.ndim == 0}
    axis_name = _find_axis(vectors, values.shape, options.layout)
    axis = vectors.pop(axis_name).astype(float) if axis_name else None
    if options.layout == "columns" or (axis is not None and len(axis) != values.shape[1]):
        values = values.T
    if axis is not None and len(axis) != values.shape[1]:
        raise InputError(f"{source}: the axis '{axis_name}' does not fit --layout columns.")
    meta = {n: v for n, v in vectors.items() if len(v) == len(values) and n.lower() not in texts}
    for other, array in others.items():
        if array.ndim == 2 and len(array) == len(values) and array.shape[1] <= 20:
            meta |= {f"{other} {k}": column for k, column in enumerate(array.T, 1)}
    meta = _without_dropped(meta, options)
    id_name = _id_name(list(meta), options.id_column, source)
    ids = text_ids(meta.pop(id_name).tolist()) if id_name else numbered(len(values))
    check_finite(values, ids, f"{source}, array '{name}'", options.fill_gaps)
    return Samples(
        source=source,
        values=values,
        features=tuple(f"{name}[{column}]" for column in range(values.shape[1])),
        ids=ids,
        id_name=id_name or "id",
        has_ids=id_name is not None,
        meta=pd.DataFrame(meta, index=range(len(values))),
        label="y" if "y" in meta else None,
        axis=axis,
        unit=unit_in(texts.get("unit", axis_name or "")) or options.unit,
        quantity=settled_quantity(quantity_in(texts.get("quantity", name)), options.quantity),
        notes=tuple(notes),
    )


def _without_dropped(arrays: Arrays, options: ReadOptions) -> Arrays:
    dropped = options.dropped.among(arrays)
    return {name: array for name, array in arrays.items() if name not in dropped}


def _decoded(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind == "S":
        array = np.strings.decode(array, "utf-8", "replace")
    if array.dtype.kind == "U":
        return np.asarray(np.strings.strip(array))  # MATLAB pads its texts to one length
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _id_name(names: list[str], wanted: str | None, source: str) -> str | None:
    if wanted is not None:
        return names[find_name(wanted, names, "array with a value for each sample", source)]
    return next((n for n in names if names_id(n.rpartition(".")[2].removesuffix("s"))), None)


def check_finite(values: Any, ids: np.ndarray, place: str, allow_gaps: bool = False) -> None:
    """`values` is an array, which may have gaps, or a CSR array."""
    stored = values if isinstance(values, np.ndarray) else values.data
    if stored.dtype.kind != "f":
        return
    is_good = ~np.isinf(stored) if allow_gaps and stored is values else np.isfinite(stored)
    if is_good.all():
        return
    first = np.argmin(is_good)
    hint = FILLING_HINT if stored is values and np.isnan(stored.flat[first]) else ""
    if stored is values:
        row, column = np.unravel_index(first, values.shape)
    else:
        row, column = np.searchsorted(values.indptr, first, "right") - 1, values.indices[first]
    raise InputError(
        f"{place}, row {row + 1} (sample '{ids[row]}'), column {column + 1}: "
        f"{stored.flat[first]} is not a finite number. Correct it or delete the row.{hint}"
    )
