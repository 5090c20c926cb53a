import io
import zipfile

import numpy as np
import pytest
from scipy.io import savemat

import wassermap as wm

X = np.random.default_rng(0).random((4, 6))
AXIS = np.arange(1100.0, 1112, 2)
IDS = ["007", "b", "云南", "dd"]


def test_npy_keeps_its_number_type_and_flattens_images(tmp_path):
    images = np.arange(24, dtype=np.uint8).reshape(4, 2, 3)
    np.save(tmp_path / "a.npy", images)
    samples = wm.read_samples(tmp_path / "a.npy")
    assert samples.values.dtype == np.uint8
    np.testing.assert_array_equal(samples.values, images.reshape(4, 6))


def test_npz_features_are_x_and_other_arrays_are_metadata(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, other=X @ X.T @ np.ones((4, 30)), ids=IDS, kind=list("aabb"))
    samples = wm.read_samples(tmp_path / "a.npz", label="kind")
    np.testing.assert_array_equal(samples.values, X)
    assert (list(samples.ids), list(samples.classes)) == (IDS, list("aabb"))


def test_npz_with_several_matrices_needs_a_choice(tmp_path):
    np.savez(tmp_path / "a.npz", train=X, test=2 * X)
    with pytest.raises(wm.InputError, match=r"train \(4, 6\), test \(4, 6\).*--array"):
        wm.read_samples(tmp_path / "a.npz")
    np.testing.assert_array_equal(wm.read_samples(tmp_path / "a.npz", array="test").values, 2 * X)


@pytest.mark.parametrize("matrix", [X, X.T])
@pytest.mark.parametrize("ending", ["npz", "mat"])
def test_spectra_follow_their_axis(tmp_path, matrix, ending):
    arrays = {"spectra": matrix, "wavelengths": AXIS, "unit": "nm", "names": IDS, "fat": X[:, 0]}
    path = tmp_path / f"a.{ending}"
    np.savez(path, **arrays) if ending == "npz" else savemat(path, arrays)
    spectra = wm.read_spectra(path)
    np.testing.assert_array_equal(spectra.values, X)
    np.testing.assert_array_equal(spectra.axis, AXIS)
    np.testing.assert_array_equal(spectra.meta["fat"], X[:, 0])
    assert (spectra.unit, list(spectra.ids)) == ("nm", IDS)


def test_matlab_struct_with_a_cell_array_of_names(tmp_path):
    names = np.array(IDS, dtype=object)
    savemat(tmp_path / "a.mat", {"corn": {"data": X, "axisscale": AXIS[::-1], "id": names}})
    spectra = wm.read_spectra(tmp_path / "a.mat")
    np.testing.assert_array_equal(spectra.values, X[:, ::-1])
    assert list(spectra.ids) == IDS


def test_one_spectrum_as_two_vectors(tmp_path):
    savemat(tmp_path / "L1.mat", {"x": AXIS, "y": X[0]})
    spectra = wm.read_spectra(tmp_path / "L1.mat")
    assert (spectra.values.tolist(), list(spectra.ids)) == (X[:1].tolist(), ["L1"])


def test_spectra_need_an_axis(tmp_path):
    np.savez(tmp_path / "a.npz", X=X)
    with pytest.raises(wm.InputError, match="no axis was found"):
        wm.read_spectra(tmp_path / "a.npz")


def test_nan_is_named_by_row_and_column(tmp_path):
    np.save(tmp_path / "a.npy", np.where(X[2, 4] == X, np.nan, X))
    with pytest.raises(wm.InputError, match=r"row 3 .*column 5: nan"):
        wm.read_samples(tmp_path / "a.npy")


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, {}], dtype=object))
    with pytest.raises(wm.InputError, match="Pickled arrays are never loaded"):
        wm.read_samples(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("shape", "message"), [((10**6, 10**6), "above the limit"), ((10**5, 1000), "does not hold")]
)
def test_a_declared_size_is_checked_before_anything_is_allocated(tmp_path, shape, message):
    header = io.BytesIO()
    description = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, description)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("X.npy", header.getvalue())
    with pytest.raises(wm.InputError, match=message):
        wm.read_samples(tmp_path / "a.npz")


@pytest.mark.parametrize("ending", ["npy", "npz", "mat", "xlsx"])
def test_a_truncated_file_is_named(tmp_path, ending):
    path = tmp_path / f"cut.{ending}"
    savers = {
        "npy": lambda: np.save(path, X),
        "npz": lambda: np.savez(path, X=X),
        "mat": lambda: savemat(path, {"X": X}),
        "xlsx": lambda: wm.write_spectra(wm.Spectra(X, AXIS), path),
    }
    savers[ending]()
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(wm.InputError, match=rf"cut\.{ending}: the file is damaged"):
        wm.read_samples(path)
