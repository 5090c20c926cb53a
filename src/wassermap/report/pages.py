"""Filling in a page's template, with users' text escaped."""

from importlib.metadata import version
from typing import Any

import jinja2

from wassermap.io.atomic import atomic_write
from wassermap.io.options import StrPath


def write_page(path: StrPath, template: str, **values: Any) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("wassermap.report", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    page = templates.get_template(template).render(version=version("wassermap"), **values)
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))
