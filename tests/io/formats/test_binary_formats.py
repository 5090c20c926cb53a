"""SPC, OMNIC and OPUS, on small simulated files."""

import struct

import numpy as np
import pytest

import wassermap as wm

VALUES = np.array([0.25, 0.5, 0.125, 0.75, 0.625], "<f4")  # from 4016 down to 4000 cm-1


def spc(n_points=5):
    header = struct.pack("<BBBbIddIBB", 0, 0x4B, 0, -128, n_points, 4016, 4000, 1, 1, 2)
    return header.ljust(512 + 32, b"\0") + VALUES.tobytes()


def omnic(n_points=5):
    header = b"Spectral Data File".ljust(294, b"\0") + struct.pack("<H8x", 2)
    directory = struct.pack("<BxII6xBxII6x16x", 2, 352, 140, 3, 652, VALUES.nbytes)
    axis = struct.pack("<4xIIIff", n_points, 1, 17, 4016, 4000).ljust(300, b"\0")
    return header + directory + axis + VALUES.tobytes()


def opus(n_points=5, kinds=(4,)):
    """`kinds`: 4 is absorbance and 12 is reflectance, which here holds half the values."""
    blocks = []
    for kind in kinds:
        values = VALUES / (1 if kind == 4 else 2)
        numbers = {"FXV": 4016, "LXV": 4000, "CSF": 1, "MXY": values.max(), "MNY": values.min()}
        status = b"".join(struct.pack("<4shhd", k.encode(), 1, 4, v) for k, v in numbers.items())
        status += struct.pack(
            "<4shhi4shh4s4s4x", b"NPT", 0, 2, n_points, b"DXU", 3, 2, b"WN", b"END"
        )
        blocks += [(kind << 10 | 0x1F, status), (kind << 10 | 0x0F, values.tobytes())]
    start, directory = 24 + 12 * len(blocks), b""
    for kind, content in blocks:
        directory += struct.pack("<3I", kind, len(content) // 4, start)
        start += len(content)
    header = b"\n\n\xfe\xfe" + struct.pack("<d3I", 920622, 24, len(blocks), len(blocks))
    return header + directory + b"".join(content for _, content in blocks)


FORMATS = pytest.mark.parametrize(
    ("make", "name"), [(spc, "L1.SPC"), (omnic, "L1.spa"), (opus, "L1.0")]
)


@FORMATS
def test_values_axis_and_units(write, make, name):
    spectra = wm.read_spectra(write(make(), name))
    assert spectra.axis.tolist() == [4000, 4004, 4008, 4012, 4016]
    assert spectra.values[0].tolist() == VALUES[::-1].tolist()
    assert (spectra.ids[0], spectra.unit, spectra.quantity) == ("L1", "cm-1", "absorbance")


@FORMATS
def test_every_truncation_is_an_error_that_names_the_file(write, make, name):
    data = make()
    for end in range(0, len(data), 3):
        with pytest.raises(wm.InputError, match=name):
            wm.read_spectra(write(data[:end], name))


@FORMATS
@pytest.mark.parametrize("n_points", [7, 2_000_000_000])
def test_a_false_count_of_points_is_refused(write, make, name, n_points):
    with pytest.raises(wm.InputError, match=r"damaged|above the limit"):
        wm.read_spectra(write(make(n_points), name))


@FORMATS
def test_an_altered_byte_gives_spectra_or_a_clear_error(write, make, name):
    rng = np.random.default_rng(0)
    for _ in range(300):
        data = bytearray(make())
        data[rng.choice(np.flatnonzero(data)) + rng.integers(-3, 1)] = rng.integers(256)
        try:
            assert wm.read_spectra(write(bytes(data), name)).values.size <= len(data)
        except wm.InputError as error:
            assert name in str(error)


def test_the_opus_block_is_chosen_and_named(write):
    path = write(opus(kinds=(4, 12)), "L1.0")
    assert "Read the absorbance block of OPUS." in wm.read_spectra(path).notes
    reflectance = wm.read_spectra(path, block="reflectance")
    assert (reflectance.quantity, reflectance.values.max()) == ("reflectance", 0.375)
    with pytest.raises(wm.InputError, match="absorbance, reflectance"):
        wm.read_spectra(path, block="raman")


def test_a_stated_unit_does_not_overrule_the_instrument(write):
    with pytest.raises(wm.InputError, match="states that its axis is in cm-1"):
        wm.read_spectra(write(spc(), "a.spc"), unit="nm")


def test_a_url_is_only_a_missing_file():
    with pytest.raises(wm.InputError, match="no such file"):
        wm.read_spectra("https://example.invalid/a.spa")
