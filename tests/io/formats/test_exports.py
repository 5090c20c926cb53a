"""Simulated files of instruments, made from the formats' descriptions, whole and damaged."""

import struct
import tracemalloc

import h5py
import numpy as np
import pytest
from scipy.io import savemat
from scipy.io.matlab import MatlabObject

import wassermap as wm

AXIS = np.arange(1100.0, 1180, 2)
VALUES = np.random.default_rng(0).integers(100, 900, (3, len(AXIS))) / 1024
N = len(AXIS)


def foss():
    head = struct.pack("<5H", 2, 2, 1, N, 2).ljust(0xA0, b"\0")
    head += struct.pack("<22H14f", 2, 10, N - 10, *[0] * 18, 1, 1100, 1120, *[0] * 5, *[2] * 7)
    head = head.ljust(0x180, b"\0") + b"protein".ljust(16, b"\0") + b"oil"
    records = (
        struct.pack("<13sHB240x64f32f", name, 0, gone, *row, *[0] * 24, 12.3, oil, *[0] * 30)
        for name, gone, oil, row in zip(
            [b"007", b"x", b"B2"], [0, 1, 0], [4, 5, 0], VALUES, strict=True
        )
    )
    return head.ljust(0x380, b"\0") + b"".join(records) + bytes(48)


def asd(version=b"as7", kind=1):
    head = version.ljust(186, b"\0") + struct.pack("<B4xffB4xH", kind, 1100, 2, 2, N)
    target = VALUES[0] * (1 if version == b"ASD" else 1000)
    reference = struct.pack("<18xH", 5) + b"white" + np.full(N, 1000.0).tobytes()
    return head.ljust(484, b"\0") + target.tobytes() + reference


def perkin_elmer():
    def block(number, content):
        return struct.pack("<hI", number, len(content)) + content

    members = {
        -29838: struct.pack("<2d", AXIS[-1], AXIS[0]),
        -29835: struct.pack("<I", N),
        -29833: b"\2\0nm",
        -29832: b"\1\0A",
        -29828: struct.pack("<I", 8 * N) + VALUES[0, ::-1].tobytes(),
    }
    content = b"".join(block(number, b"\0\0" + own) for number, own in members.items())
    return b"PEPE".ljust(44, b"\0") + block(121, b"other") + block(120, content)


def old_spc():
    head = struct.pack("<BBh3f2B", 4, 0x4D, 0, N, AXIS[0], AXIS[-1], 3, 2).ljust(224, b"\0")
    for exponent, row in enumerate(VALUES - 0.5, 8):
        words = (row * 2.0 ** (32 - exponent)).astype(">i4").view(">u2").astype("<u2")
        head += struct.pack("<xb30x", exponent) + words.tobytes()
    return head


FILES = {
    "a.cal": (foss(), VALUES[::2], "absorbance"),
    "a.asd": (asd(), VALUES[:1], "reflectance"),
    "first.asd": (asd(b"ASD"), VALUES[:1], "reflectance"),
    "raw.asd": (asd(kind=0), 1000 * VALUES[:1], "intensity"),
    "a.sp": (perkin_elmer(), VALUES[:1], "absorbance"),
    "a.spc": (old_spc(), VALUES - 0.5, "absorbance"),
}


@pytest.mark.parametrize("name", FILES)
def test_binary_files(write, name):
    content, values, quantity = FILES[name]
    spectra = wm.read_spectra(write(content, name))
    np.testing.assert_allclose(spectra.values, values, rtol=1e-15)
    assert (list(spectra.axis), spectra.unit, spectra.quantity) == (list(AXIS), "nm", quantity)


def test_a_cal_file_brings_its_ids_and_chemistry(write):
    spectra = wm.read_spectra(write(foss(), "a.cal"))
    assert list(spectra.ids) == ["007", "B2"]
    assert spectra.meta.fillna(-1).to_dict("list") == {"protein": [12.3] * 2, "oil": [4, -1]}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["a.cal", "a.asd", "a.sp", "a.spc"])
def test_damage_gives_spectra_or_an_error_that_names_the_file(write, name):
    rng, whole = np.random.default_rng(0), FILES[name][0]
    filled = np.flatnonzero(np.frombuffer(whole[:500], np.uint8))
    refused = 0
    tracemalloc.start()
    for trial in range(200):
        content = bytearray(whole if trial % 4 else whole[: rng.integers(1, len(whole))])
        for position in rng.choice(filled, 3) + rng.integers(3, size=3):
            content[position : position + 1] = rng.choice([b"\xff", b"\x7f", rng.bytes(1)])
        try:
            assert np.isfinite(wm.read_spectra(write(bytes(content), name)).values).all()
        except wm.InputError as error:
            assert name in str(error)
            refused += 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert refused > 40
    assert peak < 2**25


def export(head, *columns, separator=";"):
    rows = (separator.join(map(str, row)) for row in zip(*columns, strict=True))
    return "\n".join([head, *rows])


SIDE = 1000 * VALUES[1:]


@pytest.mark.parametrize(
    ("content", "quantity"),
    [
        (export("Wave;Dark;Ref;Sample;Absorbance\n[nm];[counts];[counts];[counts];[A.U]",
                AXIS, *SIDE, SIDE[0], VALUES[0]), "absorbance"),
        (export("Wave;Sample;Dark;Reference", AXIS, VALUES[0], *SIDE), None),
        (export("Technique;Transmission\nNote;\n\nPixel;Wavelength;Wavenumber;Processed;Raw",
                range(N), AXIS, 1e7 / AXIS, VALUES[0], SIDE[0]), "transmittance"),
        (export("Shift:;1;2;3\nWavelength (nm);Reflectance;Reference Signal;Sample Signal",
                AXIS, VALUES[0], *SIDE), "reflectance"),
        (export("nm;Reflectance;Std. Dev.", AXIS, VALUES[0], VALUES[1]), "reflectance"),
    ],
)  # fmt: skip
def test_an_export_with_side_signals_is_one_sample(write, content, quantity):
    spectra = wm.read_spectra(write(content, "L7.ttt"))
    assert (list(spectra.ids), spectra.quantity) == (["L7"], quantity)
    np.testing.assert_array_equal(spectra.values, VALUES[:1])
    assert "Took the column" in " ".join(spectra.notes)


def test_samples_may_be_named_like_side_signals(write):
    path = write(export("nm;Reference;SD;Yunnan", AXIS, *VALUES))
    assert list(wm.read_spectra(path).ids) == ["Reference", "SD", "Yunnan"]


def test_deleted_points_of_the_usgs_library_are_left_out(write):
    head = (
        "USGS Digital Spectral Library splib06a\n  wavelength  reflectance  standard deviation\n"
        "(  -1.23e34  indicates a deleted number)\nQuartz HS32  W1R1Ba AREF\ncopy of splib05a r 7"
    )
    values = np.where(np.arange(N) % 7, VALUES[0], -1.23e34)
    spectra = wm.read_spectra(write(export(head, AXIS / 1000, values, VALUES[1], separator="  ")))
    assert (spectra.unit, spectra.quantity) == ("um", "reflectance")
    np.testing.assert_array_equal(spectra.values, [values[values > 0]])


@pytest.mark.parametrize("mark", ".,")
def test_linked_jcamp_blocks_give_the_processed_one(write, mark):
    content = "##TITLE=export\n##BLOCKS=3\n"
    for role, row in zip(["PROCESSED", "DARK", "REFERENCE"], VALUES, strict=True):
        head = f"##TITLE=A: {role} SPECTRUM\n##FIRSTX=1100.0\n##NPOINTS={N}\n##XYPOINTS=(XY..XY)"
        pairs = export("", AXIS, row, separator=", ").replace(".", mark)
        content += head.replace("0.0", f"0{mark}0") + pairs + "\n##END=\n"
    spectra = wm.read_spectra(write(content + "##END=", "a.jdx"))
    np.testing.assert_array_equal(spectra.values, VALUES[:1])


def matlab_7_3(path, fill):
    with h5py.File(path, "w", userblock_size=512) as file:
        fill(file)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return path


def test_matlab_7_3(tmp_path):
    def fill(file):
        for name, array in {"X": VALUES.T, "wavelengths": AXIS[:, None]}.items():
            file.create_dataset(name, data=array).attrs["MATLAB_class"] = np.bytes_("double")

    spectra = wm.read_spectra(matlab_7_3(tmp_path / "a.mat", fill))
    np.testing.assert_array_equal(spectra.values, VALUES)
    np.testing.assert_array_equal(spectra.axis, AXIS)


@pytest.mark.parametrize(
    ("fill", "message"),
    [
        (lambda file: file.create_dataset("X", (10**6, 10**6), "f8", chunks=(9, 9)), "limit"),
        (lambda file: file.update(X=h5py.ExternalLink("other.h5", "X")), "outside the file"),
    ],
)
def test_matlab_7_3_is_checked_before_it_is_loaded(tmp_path, fill, message):
    with pytest.raises(wm.InputError, match=message):
        wm.read_spectra(matlab_7_3(tmp_path / "a.mat", fill))


def test_a_square_dataset_object_lies_along_its_second_scale(tmp_path):
    scales = np.array([[np.arange(3.0), "time"], [AXIS[:3], ""]], object)
    fields = np.empty((1, 1), [("data", object), ("axisscale", object)])
    fields[0, 0] = VALUES[:, :3], scales
    savemat(tmp_path / "a.mat", {"X": MatlabObject(fields, "dataset")})
    assert list(wm.read_spectra(tmp_path / "a.mat").axis) == list(AXIS[:3])
