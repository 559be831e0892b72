"""The dry run's page, which shows the targets as they were read, before any model is paid."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ocsod.core.concurrency import Threads
from ocsod.core.images.drawing import shrunk_size
from ocsod.core.images.files import read_photo
from ocsod.core.pages import jpeg_url, write_page
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Box
from ocsod.schemas.hashing import stable_random
from ocsod.schemas.records import Outcome, Scene, Target
from ocsod.tasks.report.pictures import Overlay, overlay

SHOWN = 48
_SIDE = 640
_LETTER = 12, 22
"""The usual width of a letter of a name, and the height of its line, in the picture's pixels."""


class _Mark(NamedTuple):
    name: str
    hue: int
    outlines: list[tuple[str, bool]]
    """Each instance's SVG path, and whether it is only a box."""
    tag: Box
    """The place of the name."""


class _SheetTile(NamedTuple):
    scene: Scene
    size: tuple[int, int]
    picture: str
    marks: list[_Mark]
    dropped: list[Outcome]


def write_dry_run_sheet(path: Path, scenes: Sequence[Scene], outcomes: Iterable[Outcome]) -> None:
    shown = _varied(scenes)
    dropped: dict[str, list[Outcome]] = {scene.photo.id: [] for scene in shown}
    for outcome in outcomes:
        if outcome.level == "target" and outcome.state != "accepted" and outcome.photo in dropped:
            dropped[outcome.photo].append(outcome)

    def tile(scene: Scene) -> _SheetTile:
        photo = scene.photo
        try:
            picture = jpeg_url(read_photo(photo, _SIDE))
        except ItemError:  # The file has changed since it was listed.
            picture = ""
        size = shrunk_size(photo.width, photo.height, _SIDE)
        return _SheetTile(scene, size, picture, _marks(scene), dropped[photo.id])

    names = Counter(_name(target) for scene in scenes for target in scene.targets)
    tiles = list(Threads(2).map(tile, shown))
    template = Path(__file__).with_name("contact_sheet.html.jinja")
    write_page(template, path, tiles=tiles, photos=len(scenes), names=names.most_common())


def _varied(scenes: Sequence[Scene]) -> list[Scene]:
    """Take turns between the sources, and within one prefer the photos that show a new name."""
    seen: set[tuple[str, str]] = set()
    by_source: dict[str, list[tuple[bool, Scene]]] = defaultdict(list)
    for scene in sorted(scenes, key=lambda scene: stable_random("sheet", scene.photo.id)):
        source = scene.origins[0].source
        names = {(source, target.name) for target in scene.targets} or {(source, "no target")}
        by_source[source].append((names <= seen, scene))
        seen |= names
    turns = (
        (turn, scene)
        for own in by_source.values()
        for turn, (_, scene) in enumerate(sorted(own, key=lambda each: each[0])[:SHOWN])
    )
    return [scene for _, scene in sorted(turns, key=lambda each: each[0])[:SHOWN]]


def _marks(scene: Scene) -> list[_Mark]:
    """Small targets come last, so that they lie on top. Each hue is far from those before it."""
    targets = sorted(scene.targets, key=lambda target: -target.mask.area)
    marks: list[_Mark] = []
    for number, target in enumerate(targets):
        shapes = [overlay(mask, _SIDE, [mask.box]) for mask in target.masks]
        outlines = [(shape.outline, index in target.boxed) for index, shape in enumerate(shapes)]
        tag = _tag(_name(target), shapes[0], [mark.tag for mark in marks])
        marks.append(_Mark(_name(target), 50 + 137 * number, outlines, tag))
    return marks


def _tag(name: str, shape: Overlay, taken: Sequence[Box]) -> Box:
    """Put the name above its object, or on the nearest line where it covers no other name."""
    width, height, box = _LETTER[0] * len(name), _LETTER[1], shape.boxes[0]
    left = max(0, min(box.x0, shape.width - width))
    tops = sorted(range(0, shape.height - height, height // 2), key=lambda top: abs(top + height - box.y0))
    places = [Box(left, top, left + width, top + height) for top in tops or [0]]
    return next((place for place in places if not any(_overlap(place, other) for other in taken)), places[0])


def _overlap(one: Box, other: Box) -> bool:
    return one.x0 < other.x1 and other.x0 < one.x1 and one.y0 < other.y1 and other.y0 < one.y1


def _name(target: Target) -> str:
    return target.name or "salient"
