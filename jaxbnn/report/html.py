"""Templates, filled in so that every value stays text."""

import base64
from typing import Any

import jinja2


def render(template: str, **values: Any) -> str:
    """Fill in the template at this path within the package."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxbnn", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["data_url"] = _data_url
    return templates.get_template(template).render(**values)


def _data_url(svg: str) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
