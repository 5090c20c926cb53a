"""Write api.md from the docstrings. `make api` runs this, and a test compares the two."""

import inspect
import pkgutil
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

PAGE = Path(__file__).with_name("api.md")
HEAD = """\
# API reference

Written from the docstrings by `make api`. `wm` is `wassermap`. The types without that prefix are
not imported: other calls return them, or take their fields as keywords.
"""
TOPICS = {
    "maps": "Maps",
    "evaluate": "Comparing methods",
    "transport": "Transport",
    "nn": "PyTorch losses",
    "io": "Reading and writing",
    "spectra": "Spectra",
    "library": "Substitutes",
    "report": "Plots and pages",
    "errors": "Errors and warnings",
}
UNEXPORTED = [
    "wassermap.io.options:ReadOptions",
    "wassermap.library.backtest.selection:Backtest",
    "wassermap.library.upkeep.differences:Changes",
    "wassermap.library.search.findings:Search",
    "wassermap.library.search.findings:Finding",
    "wassermap.library.search.lot_classifier:LotClassifier",
]
BUILT_BY_US = ("Backtest", "Comparison", "Finding", "Library", "LotClassifier", "MapQuality")
BUILT_BY_US += ("Barycenter", "Changes", "ReadOptions", "Samples", "Search", "Transport")


def documented() -> dict[str, Any]:
    """Everything public, by the name that a user writes."""
    found = {}
    for prefix, name in ("wm", "wassermap"), ("wassermap.nn", "wassermap.nn"):
        if find_spec(name):
            module = import_module(name)
            for public in sorted(module.__all__, key=str.casefold):
                found[f"{prefix}.{public}"] = getattr(module, public)
    return found | {name.partition(":")[2]: pkgutil.resolve_name(name) for name in UNEXPORTED}


def signature(name: str, function: Any) -> str:
    """Without annotations, whose text depends on the versions of NumPy and pandas."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return name + str(inspect.Signature(parameters)).replace("'", '"')


def markdown(docstring: str) -> str:
    """Sections of `name : meaning` become lists, and `>>>` lines become code."""
    blocks = []
    for block in inspect.cleandoc(docstring).split("\n\n"):
        if section := re.fullmatch(r"(\w+)\n-+\n(.*)", block, re.DOTALL):
            entries = re.split(r"\n(?=\S)", section[2])
            block = "\n".join([f"**{section[1]}**\n", *map(list_item, entries)])
        elif block.startswith(">>>"):
            block = f"```pycon\n{block}\n```"
        blocks.append(block)
    return "\n\n".join(blocks)


def list_item(entry: str) -> str:
    first, *rest = (line.strip() for line in entry.splitlines())
    names, _, meaning = first.partition(" : ")
    is_type = rest and rest[0][0].isupper() and len(first) < 80 and not first.endswith(".")
    meaning = " ".join([meaning + "." * bool(is_type), *rest]).lstrip(". ")
    return f"- `{names}`: {meaning}".removesuffix(": ")


def members(owner: type) -> Iterator[tuple[str, str]]:
    """The call and the docstring of each documented method and property that wassermap defines."""
    ours = [base for base in owner.__mro__ if base.__module__.startswith("wassermap")]
    for name in dict.fromkeys(name for base in ours for name in vars(base) if name[0] != "_"):
        member = getattr(owner, name)
        is_property = isinstance(member, property | cached_property)
        if (is_property or inspect.isroutine(member)) and member.__doc__:
            yield name if is_property else signature(name, member), member.__doc__


def entry(name: str, thing: Any) -> str:
    parts = [f"### {name}"]
    is_class = isinstance(thing, type)
    if not (is_class and (issubclass(thing, Exception) or thing.__name__ in BUILT_BY_US)):
        call = textwrap.fill(signature(name, thing), 96, subsequent_indent="    ")
        parts.append(f"```text\n{call}\n```")
    if not thing.__doc__:
        raise ValueError(f"{name} has no docstring.")
    parts.append(markdown(thing.__doc__))
    for call, docstring in members(thing) if is_class else ():
        parts.append(f"**`.{call}`**\n\n{markdown(docstring)}")
    return "\n\n".join(parts)


def reference() -> str:
    topics: dict[str, dict[str, Any]] = {title: {} for title in TOPICS.values()}
    for name, thing in documented().items():
        topics[TOPICS[thing.__module__.split(".")[1]]][name] = thing
    contents, sections = ["| Topic | Names |", "|---|---|"], []
    for title, things in topics.items():
        if things:
            links = (f"[{n.rpartition('.')[2]}](#{n.replace('.', '').lower()})" for n in things)
            contents.append(f"| {title} | {', '.join(links)} |")
            sections += [f"## {title}", *(entry(name, thing) for name, thing in things.items())]
    return "\n\n".join([HEAD.strip(), "\n".join(contents), *sections]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
