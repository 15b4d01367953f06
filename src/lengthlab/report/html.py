"""HTML from the package's templates. Everything put into a page is escaped."""

from numbers import Integral
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined


def cell_text(value: Any) -> str:
    """A value as a table shows it, with about three significant digits."""
    if pd.isna(value):
        return ""
    if isinstance(value, Integral):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:.1f}" if abs(value) >= 10 else f"{value:.3g}"
    return str(value)


def render(template: str, **context: Any) -> str:
    """Fill in one of the templates."""
    environment = Environment(
        loader=PackageLoader("lengthlab.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["cell"] = cell_text
    return environment.get_template(template).render(**context)
