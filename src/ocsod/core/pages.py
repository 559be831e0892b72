"""HTML pages that hold their own style and pictures, and so load nothing."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from ocsod.core.files import replacing
from ocsod.core.images.encoding import jpeg_bytes
from ocsod.core.text import spaced
from ocsod.schemas.geometry import Pixels


def templates_in(folder: Path, filters: Mapping[str, Any] | None = None) -> jinja2.Environment:
    """Return the folder's templates, which escape every value.

    They can extend `page.html.jinja`, and have the filters `spaced` and `number`.
    """
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"spaced": spaced, "number": "{:,}".format, **(filters or {})}
    return environment


def write_page(
    template: Path, path: Path, filters: Mapping[str, Any] | None = None, **values: object
) -> None:
    page = templates_in(template.parent, filters).get_template(template.name).render(values)
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="backslashreplace")


def jpeg_url(pixels: Pixels, quality: int = 75) -> str:
    """Encode a picture as a data URL, for the `src` of an `<img>`."""
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg_bytes(pixels, quality)).decode('ascii')}"
