"""A comparison's figures as advice."""

import math

import pandas as pd

_AS_GOOD = 0.95  # of the best recall


def verdict(summary: pd.DataFrame, raw: str, n_held: int) -> list[str]:
    """Of the maps that keep about the most neighbours, advise the one with the truest layout."""
    maps = summary.drop(index=raw, errors="ignore")
    recall = maps["recall"]
    layout = maps["distance_correlation"].fillna(-1)
    close = recall >= _AS_GOOD * recall.max()
    chosen = layout[close].idxmax()
    reason = "the most of any method"
    if close.sum() > 1:
        reason = (
            f"within 5% of the best, and of the {close.sum()} methods that do so it has the truest "
            f"overall layout (distance correlation {layout[chosen]:.2f})"
        )
    sentences = [
        f"To look at this data, use {chosen}. It keeps {recall[chosen]:.0%} of the nearest "
        f"neighbours, {reason}."
    ]
    if layout[truest := layout.idxmax()] > layout[chosen] + 0.05:
        sentences.append(
            f"If large distances matter most, use {truest}: its distance correlation is "
            f"{layout[truest]:.2f}, but it keeps only {recall[truest]:.0%} of the neighbours."
        )
    if "accuracy" in maps and maps["accuracy"].notna().any():
        best = maps["accuracy"].idxmax()
        mapped = maps["accuracy"][best]
        plain = summary["accuracy"][raw]
        figures = f"{mapped:.1%} right in {maps['at_dims'][best]}-D, against {plain:.1%}"
        # The best of many tries is a little lucky, so it has to clear two standard errors.
        if mapped - plain > 2 * math.sqrt((mapped * (1 - mapped) + plain * (1 - plain)) / n_held):
            sentences.append(f"To classify, {best} beats the raw data: {figures}.")
        else:
            sentences.append(
                f"To classify, use the raw data. No map clearly beats it; the best is {best}, "
                f"with {figures}."
            )
    return sentences
