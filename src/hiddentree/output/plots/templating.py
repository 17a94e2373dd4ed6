"""Rendering the Jinja templates of the HTML pages."""

import base64
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from hiddentree.number_formats import format_p_value

_MEDIA_TYPE_BY_FORMAT = {"png": "image/png", "svg": "image/svg+xml"}


def render_template(template_name: str, **context: object) -> str:
    """Render the Jinja template ``template_name`` with the variables ``context``."""
    return _get_template_environment().get_template(template_name).render(context)


@cache
def _get_template_environment() -> Environment:
    """Return the Jinja environment, which escapes values and rejects undefined variables."""
    environment = Environment(
        loader=PackageLoader("hiddentree.output.plots"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["format_cell"] = format_table_cell
    return environment


def format_table_cell(value: object) -> str:
    """Format a boolean as yes or no, a float to 3 significant digits, and None or NaN as "".

    >>> format_table_cell(0.6), format_table_cell(0.0), format_table_cell(True)
    ('0.600', '0', 'yes')
    """
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or value != value:
        return ""
    if isinstance(value, float):
        return f"{value:#.3g}".removesuffix(".") if value else "0"
    return str(value)


def format_p_value_cell(p_value: float) -> str:
    """Format ``p_value`` to the 3 significant digits of `format_table_cell`, or as a bound."""
    return format_p_value(p_value, digit_count=3)


def format_data_uri(image: bytes, image_format: str) -> str:
    """Return the URI that embeds ``image``, whose ``image_format`` is "png" or "svg", in a page."""
    return f"data:{_MEDIA_TYPE_BY_FORMAT[image_format]};base64,{base64.b64encode(image).decode()}"
