"""Spectra from several sources, brought to one quantity, one unit and one axis."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from wassermap.errors import InputError
from wassermap.runtime.deferred import pd
from wassermap.spectra.axis import check_size, covered, interpolate
from wassermap.spectra.headings import MIN_POINTS
from wassermap.spectra.spectra import Spectra, frozen, meta_columns
from wassermap.spectra.units import FULL_SCALE, span
from wassermap.wording import count


def to_absorbance(spectra: Spectra) -> Spectra:
    """A = log10(1 / T), or log10(1 / R), from the quantity that the spectra state."""
    if spectra.quantity == "absorbance":
        return spectra
    if spectra.quantity not in FULL_SCALE:
        raise InputError(
            f"Absorbance needs transmittance or reflectance, but '{spectra.ids[0]}' is "
            f"{spectra.quantity or 'of an unknown quantity'}. State it with --quantity."
        )
    if spectra.values.min() <= 0:
        row, column = np.argwhere(spectra.values <= 0)[0]
        raise InputError(
            f"'{spectra.ids[row]}' has no absorbance at {spectra.axis[column]:g}, where its "
            f"{spectra.quantity} is {spectra.values[row, column]:g}. Leave that point out "
            "with --band, or export the spectrum as absorbance."
        )
    ratios = FULL_SCALE[spectra.quantity] / spectra.values
    return spectra.replace(values=frozen(np.log10(ratios, out=ratios)), quantity="absorbance")


def combine(parts: Sequence[Spectra]) -> Spectra:
    """Stack spectra. Different axes are resampled on their overlap."""
    if len(parts) == 1:
        return parts[0]
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    if len(quantities := _differing(parts, "quantity", {"absorbance", *FULL_SCALE})) > 1:
        parts = [to_absorbance(part) for part in parts]
        notes.append(f"Converted to absorbance from a mix of {' and '.join(quantities)}.")
    if len(units := _differing(parts, "unit", {"nm", "um", "cm-1"})) > 1:
        parts = [part.in_unit(units[0]) for part in parts]
        notes.append(f"Converted the axes from {' and '.join(units[1:])} to {units[0]}.")
    values, axis = _on_one_axis(parts, notes)
    has_meta = any(map(meta_columns, parts))
    return Spectra(
        values,
        axis,
        unit=parts[0].unit,
        quantity=parts[0].quantity,
        ids=np.concatenate([part.ids for part in parts]),
        meta=pd.concat([part.meta for part in parts], ignore_index=True) if has_meta else None,
        notes=notes,
    )


def _differing(parts: Sequence[Spectra], attribute: str, convertible: set[str]) -> list[str]:
    """The units or the quantities of the parts, commonest first."""
    kinds = [kind for kind, _ in Counter(getattr(p, attribute) for p in parts).most_common()]
    if len(kinds) > 1 and not set(kinds) <= convertible:
        example = {getattr(part, attribute): part.ids[0] for part in parts}
        found = "; ".join(f"'{example[kind]}': {kind or 'not stated'}" for kind in kinds)
        fix = f"State the missing one with --{attribute}" if None in kinds else "Read them apart"
        raise InputError(f"The spectra differ in their {attribute} ({found}). {fix}.")
    return kinds


def _on_one_axis(parts: Sequence[Spectra], notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The values on the commonest axis, cut to what every spectrum covers."""
    alike: dict[bytes, list[int]] = {}
    for position, part in enumerate(parts):
        alike.setdefault(part.axis.tobytes(), []).append(position)
    groups = sorted(alike.values(), key=lambda group: -sum(len(parts[i]) for i in group))
    main = parts[groups[0][0]]
    starts = np.cumsum([0, *map(len, parts)])
    check_size(starts[-1], len(main.axis), "All spectra together")
    axis = main.axis
    narrowest = main
    most_lost = 0
    for group in groups[1:]:
        other = parts[group[0]]
        inside = covered(other.axis, axis)
        if inside.sum() < MIN_POINTS:
            raise InputError(
                f"'{other.ids[0]}' ({span(other.axis, other.unit)}) has no overlap with the "
                f"other spectra ({span(axis, main.unit)}). Read them apart."
            )
        if (lost := len(axis) - int(inside.sum())) > most_lost:
            narrowest = other
            most_lost = lost
        axis = axis[inside]
    values = np.empty((starts[-1], len(axis)))
    for group in groups:
        rows = np.concatenate([np.arange(starts[i], starts[i + 1]) for i in group])
        stacked = np.concatenate([parts[i].values for i in group])
        values[rows] = interpolate(stacked, parts[group[0]].axis, axis)
    if len(groups) > 1:
        cause = f" '{narrowest.ids[0]}' narrows it most." if most_lost else ""
        notes.append(
            f"Resampled {count(len(groups), 'axis', 'different axes')} on their overlap, "
            f"{span(axis, main.unit)}.{cause}"
        )
    return frozen(values), axis
