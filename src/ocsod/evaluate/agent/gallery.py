"""The worst cases, as one HTML file that loads nothing."""

from collections.abc import Sequence
from pathlib import Path

from ocsod.agent.method import reflection_picture
from ocsod.core.images.drawing import shrunk
from ocsod.core.images.files import read_photo
from ocsod.core.images.masks import read_mask
from ocsod.core.pages import jpeg_url, write_page
from ocsod.evaluate.agent.boards import MODES, account
from ocsod.evaluate.agent.tally import FAILED, Scored, Tally
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Mask

SIDE = 480


def write_gallery(tallies: Sequence[Tally], path: Path) -> None:
    template = Path(__file__).with_name("gallery.html.jinja")
    filters = {"pictures": _pictures, "account": account}
    write_page(template, path, filters, tallies=tallies, groups=(*MODES, FAILED))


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
    return [jpeg_url(picture) for picture in pictures]
