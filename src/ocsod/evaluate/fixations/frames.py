"""The size at which each photo is scored. A wrong one gives wrong scores silently, so it is checked."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ocsod.core.images.files import read_size
from ocsod.core.images.folders import image_names
from ocsod.core.names import StemFolder, listed
from ocsod.evaluate.fixations.recording import DISPLAY, UNKNOWN, Recording
from ocsod.metrics.fixations import Fixations, Size, size_mismatch
from ocsod.schemas.errors import OcsodError

Sizes = Mapping[str, Size]
"""By stem."""

_BESIDE = "stimuli", "images", "photos"
_ADVICE = (
    "Give the size that the fixations were recorded at with --size WxH, or the photos with --photos DIR."
)


def find_photos(folder: Path, stems: Sequence[str]) -> dict[str, Path]:
    """In the folder or in those right inside it, as COCO-FreeView has one for each category."""
    photos = _photos_in(folder, stems)
    if missing := [stem for stem in stems if stem not in photos]:
        raise OcsodError(
            f"{folder} has no photo for {listed(missing)}. Name the photos' folder with --photos."
        )
    return photos


def photos_beside(recording: Recording, stems: Sequence[str], others: Sequence[Path]) -> Path | None:
    """A folder beside a CSV that has all of its photos, and is none of the `others`."""
    for name in () if recording.letterboxed else _BESIDE:
        folder = recording.path.parent / name
        usable = folder.is_dir() and not any(map(folder.samefile, others))
        if usable and len(_photos_in(folder, stems)) == len(stems):
            return folder
    return None


def place(
    recording: Recording,
    stems: Sequence[str],
    size: Size | None,
    photos: Mapping[str, Path],
    maps: Sequence[Sizes],
) -> tuple[list[Fixations], str]:
    """Each photo's fixations, outside ones included, and a phrase for where its size came from."""
    own = {stem: recording.photos[stem].size for stem in stems}
    if size:
        sizes, source = dict.fromkeys(stems, size), "--size"
    elif not recording.letterboxed and UNKNOWN not in own.values():
        sizes, source = own, recording.path.name
    elif photos:
        sizes, source = {stem: Size(*read_size(photos[stem], "photo")) for stem in stems}, "the photos"
    elif recording.letterboxed and all(each.has_aspect_of(DISPLAY) for of in maps for each in of.values()):
        sizes, source = own, "the display"
    elif maps and all(each == maps[0] for each in maps):
        sizes, source = dict(maps[0]), "the maps"
    else:
        raise OcsodError(f"Neither {recording.path} nor the maps settle the photos' sizes. {_ADVICE}")

    placed = [recording.on(stem, sizes[stem]) for stem in stems]
    for each in maps if recording.letterboxed else ():
        _refuse_other_padding(each, sizes)
    if recording.letterboxed:  # Its photos have many shapes, so only maps of one shape can be stretched.
        doubtful = source == "the maps" and len(set(sizes.values())) == 1
    else:  # Photos, too, may be resized copies.
        doubtful = source in ("the maps", "the photos")
    if fault := size_mismatch(placed, strict=doubtful, centred=recording.letterboxed):
        raise OcsodError(
            f"The positions in {recording.path} do not fit the sizes from {source}, such as "
            f"{placed[0].size} for {listed(stems[:1])}: {fault}. {_ADVICE}"
        )
    return placed, source


def _photos_in(folder: Path, stems: Sequence[str]) -> dict[str, Path]:
    photos: dict[str, Path] = {}
    folders = [folder] if image_names(folder) else sorted(filter(Path.is_dir, folder.iterdir()))
    for files in map(StemFolder, folders):
        photos |= {stem: files[stem] for stem in stems if stem not in photos and stem in files}
    return photos


def _refuse_other_padding(maps: Sizes, photos: Sizes) -> None:
    """A map may be its photo stretched to a network's one shape, but not the photo with other margins."""
    stretched = len(set(maps.values())) == 1 and not max(maps.values()).has_aspect_of(DISPLAY)
    for stem, size in () if stretched else maps.items():
        if not size.has_aspect_of(photos[stem]):
            raise OcsodError(
                f"The map of {listed([stem])} is {size}, but its photo {photos[stem]}: only one of them has "
                "the display's padding. Give the very photos that the model saw with --photos."
            )
