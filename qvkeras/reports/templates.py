"""Filling a package's HTML templates. Every value is escaped."""

import base64
from typing import Any

import jinja2


def render(template: str, package: str = "qvkeras.reports", /, **values: Any) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(package, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return pages.get_template(f"{template}.html.j2").render(values)
