"""The scores and the worst cases, as one HTML file that loads nothing."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from ocsod.agent.method import reflection_picture
from ocsod.core.images.files import read_photo
from ocsod.core.pages import jpeg_url, write_page
from ocsod.evaluate.agent.results import ALL, FAILED, MethodScores, ScoredPair, describe_endings
from ocsod.evaluate.scoreboard import Scoreboard, legend, score_texts
from ocsod.schemas.errors import ItemError

SIDE = 720


def write_gallery(methods: Sequence[MethodScores], boards: Iterable[Scoreboard], path: Path) -> None:
    template = Path(__file__).with_name("gallery.html.jinja")
    filters = {
        "pictures": _pictures,
        "describe_endings": describe_endings,
        "legend": legend,
        "score_texts": score_texts,
    }
    groups = *methods[0].modes, ALL, FAILED
    write_page(template, path, filters, methods=methods, boards=boards, groups=groups)


def _pictures(scored: ScoredPair) -> list[str]:
    """Return the truth and then each round, as data URLs."""
    assert scored.photo.file
    try:
        pixels = read_photo(scored.photo.file, SIDE)
    except ItemError:
        return []  # That is why the pair failed, and its card says so.
    marks = [((), scored.pair.truth().mask)]
    pictures = [
        reflection_picture(pixels, objects, mask)
        for objects, mask in (*marks, *((each.objects, each.mask) for each in scored.trace.rounds))
    ]
    return [jpeg_url(picture) for picture in pictures]
