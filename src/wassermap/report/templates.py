"""Filling in a page's template, with users' text escaped."""

from functools import cache
from importlib.metadata import version
from typing import Any

import jinja2

from wassermap.io.options import StrPath
from wassermap.io.storage.atomic import atomic_write


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("wassermap.report", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    templates.globals["version"] = version("wassermap")
    return templates


def write_page(path: StrPath, template: str, **values: Any) -> None:
    page = _templates().get_template(template).render(**values)
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))
