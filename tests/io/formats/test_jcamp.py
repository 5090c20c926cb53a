"""The JCAMP-DX decoder, against lines worked out by hand and an encoder written for the tests."""

import tracemalloc
from itertools import groupby, pairwise

import numpy as np
import pytest

import wassermap as wm

FORMS = ["AFFN", "PAC", "SQZ", "SQZDUP", "DIF", "DIFDUP"]


def lettered(number, positive, negative):
    digits = str(abs(number))
    return (negative if number < 0 else positive)[int(digits[0])] + digits[1:]


def encode_line(values, form):
    if form in ("AFFN", "PAC"):
        return "".join(f" {v}" if form == "AFFN" else f"{v:+d}" for v in values)
    tokens = [lettered(v, "@ABCDEFGHI", "@abcdefghi") for v in values]
    if "DIF" in form:
        tokens[1:] = [lettered(b - a, "%JKLMNOPQR", "%jklmnopqr") for a, b in pairwise(values)]
    if "DUP" not in form:
        return "".join(tokens)
    runs = [(token, len(list(run))) for token, run in groupby(tokens)]
    return "".join(t + (lettered(n, " STUVWXYZs", "") if n > 1 else "") for t, n in runs)


def block(data, n_points, **labels):
    labels = {
        "TITLE": "simulated",
        "DATA TYPE": "INFRARED SPECTRUM",
        "XUNITS": "1/CM",
        "YUNITS": "ABSORBANCE",
        "FIRSTX": 1000,
        "LASTX": 1000 + 4 * (n_points - 1),
        "NPOINTS": n_points,
        **labels,
    }
    labels["XYDATA"] = labels.pop("XYDATA", "(X++(Y..Y))")
    return "".join(f"##{k}={v}\n" for k, v in labels.items()) + data + "\n##END=\n"


def encode(values, form, per_line=12, **labels):
    overlap = "DIF" in form  # the last value of a line is repeated, as the Y check
    lines = [
        f"{1000 + 4 * k}{encode_line(values[k : k + per_line + overlap], form)}"
        for k in range(0, len(values), per_line)
    ]
    if overlap and (len(values) - 1) % per_line:
        lines.append(f"{1000 + 4 * (len(values) - 1)}{encode_line(values[-1:], form)}")
    return block("\n".join(lines), len(values), **labels)


def random_values(rng):
    steps = np.repeat(
        rng.integers(-60, 60, 12) * rng.choice([0, 1, 999], 12), rng.integers(1, 14, 12)
    )
    return (steps.cumsum() + rng.integers(-500, 500)).tolist()


@pytest.mark.parametrize(
    "line",
    [
        "1000 1 2 3 3 2 1 0 -1 -2 -3",
        "1000,1,2,3,3,2,1,0,-1,-2,-3",
        "1.0E3 1.0 2e0 .3E1 3 2 1 0 -1 -20E-1 -3",
        "1000+1+2+3+3+2+1+0-1-2-3",
        "1000ABCCBA@abc",
        "1000ABCTBA@abc",
        "1000AJJ%jjjjjj",
        "1000AJT%jX $$ a comment",
        "1000AJT%jT\n1020AjV\n1036c",
    ],
)
def test_every_form_of_the_same_ten_values(write, line):
    spectra = wm.read_spectra(write(block(line, 10, YFACTOR=0.5), "a.jdx"))
    assert (2 * spectra.values[0]).tolist() == [1, 2, 3, 3, 2, 1, 0, -1, -2, -3]
    assert spectra.axis.tolist() == list(range(1000, 1040, 4))
    assert (spectra.unit, spectra.quantity, spectra.ids[0]) == ("cm-1", "absorbance", "a")


def test_e_is_a_digit_in_compressed_data(write):
    spectra = wm.read_spectra(write(block("1000E1E2e3", 3), "a.jdx"))
    assert spectra.values.tolist() == [[51, 52, -53]]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(15))
def test_round_trip_is_exact(write, form, seed):
    rng = np.random.default_rng(seed)
    values = random_values(rng)
    path = write(encode(values, form, per_line=rng.integers(1, 40)), "a.dx")
    assert wm.read_spectra(path).values[0].tolist() == values


def outcome(path):
    try:
        return wm.read_spectra(path).values[0].tolist()
    except wm.InputError as error:
        assert path.name in str(error)
        return None


@pytest.mark.parametrize("form", FORMS)
def test_a_cut_file_gives_an_error_or_the_right_values(write, form):
    values = random_values(np.random.default_rng(1))
    text = encode(values, form)
    for end in range(0, len(text), 3):
        assert outcome(write(text[:end], "a.dx")) in (None, values)


@pytest.mark.parametrize("form", FORMS)
def test_a_lost_repeated_or_moved_line_is_noticed(write, form):
    values = random_values(np.random.default_rng(2))
    lines = encode(values, form).splitlines()
    for k in range(len(lines) - 1):
        for changed in ([lines[k + 1]], [lines[k], *lines[k : k + 2]], [lines[k + 1], lines[k]]):
            text = "\n".join([*lines[:k], *changed, *lines[k + 2 :]])
            assert outcome(write(text, "a.dx")) in (None, values)


@pytest.mark.parametrize("form", FORMS)
def test_an_altered_character_never_crashes_and_y_checks_catch_it(write, form):
    rng = np.random.default_rng(3)
    values = random_values(rng)
    text = encode(values, form)
    data = range(text.index("Y))\n") + 4, text.index("##END"))
    for _ in range(300):
        at = rng.integers(len(text))
        altered = text[:at] + chr(rng.integers(32, 127)) + text[at + 1 :]
        found = outcome(write(altered, "a.dx"))
        if "DIF" in form and at in data:
            assert found in (None, values)
        else:  # these forms hold nothing to check a digit against
            assert found is None or len(found) <= len(values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (block("1000As99999999999", 10), "goes past the 10 points"),
        (block("1000As99999999999", 10**12), "above the limit"),
        (block("1000AT000000", 2_000_000) * 30, "above the limit"),
    ],
    ids=["repeats", "points", "blocks"],
)
def test_huge_counts_are_refused_before_they_are_expanded(write, text, message):
    path, read = write(text, "a.dx"), wm.read_spectra
    tracemalloc.start()
    with pytest.raises(wm.InputError, match=message):
        read(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**21


def test_linked_blocks_with_their_titles(write):
    inner = block("1000 1 2 3", 3, TITLE="first") + block("1000DEF", 3, TITLE="second")
    link = "##TITLE=both\n##DATA TYPE=LINK\n##BLOCKS={}\n" + inner + "##END=\n"
    spectra = wm.read_spectra(write(link.format(2), "a.jdx"))
    assert spectra.values.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert list(spectra.meta["title"]) == ["first", "second"]
    with pytest.raises(wm.InputError, match="2 of 5 blocks"):
        wm.read_spectra(write(link.format(5), "a.jdx"))


def test_pairs_with_factors(write):
    text = block("10, 1; 12, 2\n15, 4", 3, XYDATA="(XY..XY)", XFACTOR=100, YFACTOR=0.5)
    spectra = wm.read_spectra(write(text, "a.jdx"))
    assert (spectra.axis.tolist(), spectra.values.tolist()) == ([1000, 1200, 1500], [[0.5, 1, 2]])


def test_invalid_points_are_trimmed_at_the_ends_and_refused_inside(write):
    assert wm.read_spectra(write(block("1000 ? 1 2 3", 4), "a.dx")).axis[0] == 1004
    with pytest.raises(wm.InputError, match="no finite value at 1004"):
        wm.read_spectra(write(block("1000 1 ? 2 3", 4), "a.dx"))


@pytest.mark.parametrize(("kind", "name"), [("NMR SPECTRUM", "NMR"), ("MASS SPECTRUM", "mass")])
def test_other_spectroscopies_are_refused_by_name(write, kind, name):
    with pytest.raises(wm.InputError, match=f"{name}.*not an optical spectrum"):
        wm.read_spectra(write(block("1000 1 2 3", 3, **{"DATA TYPE": kind}), "a.dx"))
