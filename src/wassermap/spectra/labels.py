"""One label in several spellings: Yunnan, YUNNAN and "Yunnan " are one class."""

from collections import Counter
from collections.abc import Iterable
from unicodedata import normalize


def label_key(text: str) -> str:
    """The same for texts that differ only in case, spacing, width or a last full stop."""
    return " ".join(normalize("NFKC", text).casefold().split()).removesuffix(".")


def respellings(labels: Iterable[object]) -> dict[str, str]:
    """For each rarer spelling of a label, its commonest one."""
    usual: dict[str, str] = {}
    texts = Counter(label for label in labels if isinstance(label, str))
    chosen = {text: usual.setdefault(label_key(text), text) for text, _ in texts.most_common()}
    return {text: spelling for text, spelling in chosen.items() if text != spelling}
