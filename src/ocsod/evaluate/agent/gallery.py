"""The worst cases, as one HTML file that loads nothing."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2

from ocsod.agent.asking import reflection_picture
from ocsod.core.files import replacing
from ocsod.core.images.drawing import shrunk
from ocsod.core.images.encoding import jpeg_bytes
from ocsod.core.images.files import read_photo
from ocsod.core.images.masks import read_mask
from ocsod.evaluate.agent.boards import MODES, account
from ocsod.evaluate.agent.tally import FAILED, Scored, Tally
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Mask
from ocsod.tasks.report import findings

SIDE = 480


def write_gallery(tallies: Sequence[Tally], path: Path) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([Path(__file__).parent, Path(findings.__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"spaced": findings.spaced, "pictures": _pictures, "account": account}
    page = environment.get_template("gallery.html.jinja").render(tallies=tallies, groups=(*MODES, FAILED))
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="backslashreplace")


def _pictures(scored: Scored) -> list[str]:
    """As data URLs: the truth, then each round."""
    try:
        pixels = shrunk(read_photo(scored.pair["image"]), SIDE)
    except ItemError:
        return []  # That is why the pair failed, and its card says so.
    marks = [((), Mask.from_bitmap(read_mask(scored.pair["mask"])))]
    pictures = [
        reflection_picture(pixels, objects, mask)
        for objects, mask in (*marks, *((each.objects, each.mask) for each in scored.trace.rounds))
    ]
    return [f"data:image/jpeg;base64,{base64.b64encode(jpeg_bytes(p, 75)).decode('ascii')}" for p in pictures]
