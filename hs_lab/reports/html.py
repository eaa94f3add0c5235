"""Renders self-contained HTML pages, in which all text is escaped and all images are embedded."""

import base64
import io
from importlib.metadata import version
from typing import Any

import jinja2
from matplotlib.figure import Figure

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("hs_lab"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_page(template: str, **variables: Any) -> bytes:
    """Render a file in `hs_lab/templates` as UTF-8. The variable `release` is the version."""
    defaults = {"release": version("heider-simmel")}
    return _ENVIRONMENT.get_template(template).render(defaults | variables).encode()


def encode_data_url(content: bytes, media_type: str) -> str:
    """Return a base64 `data:` URL for `content`."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def encode_png(figure: Figure) -> bytes:
    """Return `figure` as a PNG file, at 160 dpi."""
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=160)
    return buffer.getvalue()


def encode_figure_url(figure: Figure) -> str:
    """Return `figure` as the `data:` URL of a PNG file."""
    return encode_data_url(encode_png(figure), "image/png")
