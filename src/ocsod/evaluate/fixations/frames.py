"""The size at which each photo is scored. A map may have been resized, so its size is never used."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ocsod.core.images.files import read_size
from ocsod.core.images.folders import image_names
from ocsod.core.names import StemFolder
from ocsod.core.text import listed
from ocsod.evaluate.fixations.recording import DISPLAY, UNKNOWN, Recording
from ocsod.metrics.fixations import Fixations, Size, size_mismatch
from ocsod.schemas.errors import OcsodError

Sizes = Mapping[str, Size]
"""The sizes by stem."""

_PHOTO_FOLDERS = "stimuli", "images", "photos"
_ADVICE = (
    "Give the size that the fixations were recorded at with --size WxH, or the photos with --photos DIR."
)


def find_photos(folder: Path, stems: Sequence[str]) -> dict[str, Path]:
    """Look in the folder, or else in its subfolders, since COCO-FreeView has one for each category."""
    photos = _photos_in(folder, stems)
    if missing := [stem for stem in stems if stem not in photos]:
        raise OcsodError(
            f"{folder} has no photo for {listed(missing)}. Name the photos' folder with --photos."
        )
    return photos


def photos_beside(recording: Recording, stems: Sequence[str], others: Sequence[Path]) -> Path | None:
    """Find a folder beside the file that has all of its photos, and is none of the `others`."""
    for name in () if recording.letterboxed else _PHOTO_FOLDERS:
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
    """Return each photo's fixations, with those outside it, and say where the sizes came from."""
    own = {stem: recording.photos[stem].size for stem in stems}
    if size:
        sizes, source = dict.fromkeys(stems, size), "--size"
    elif not recording.letterboxed and UNKNOWN not in own.values():
        sizes, source = own, recording.path.name
    elif photos:
        sizes, source = {stem: Size(*read_size(photos[stem], "photo")) for stem in stems}, "the photos"
    elif recording.letterboxed and all(each.has_aspect_of(DISPLAY) for of in maps for each in of.values()):
        sizes, source = own, "the display"
    elif recording.letterboxed:
        raise OcsodError(
            f"The maps do not have the shape of COCO-FreeView's {DISPLAY} display. Give the photos that the "
            "model saw, padded or not, with --photos DIR."
        )
    else:
        raise OcsodError(
            f"{recording.path} does not state the photos' width and height, and a map may have been resized "
            f"(that of {listed(stems[:1])} is {maps[0][stems[0]]}). {_ADVICE}"
        )

    placed = [recording.on(stem, sizes[stem]) for stem in stems]
    for each in maps:
        _refuse_transposed(each, sizes)
        if recording.letterboxed:
            _refuse_other_padding(each, sizes)
    # The photos may be resized copies of those that were shown. On the display, only their shape matters.
    doubtful = source == "the photos" and not recording.letterboxed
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


def _refuse_transposed(maps: Sizes, photos: Sizes) -> None:
    if all(size == photos[stem][::-1] != photos[stem] for stem, size in maps.items()):
        stem = next(iter(maps))
        raise OcsodError(
            f"The map of {listed([stem])} is {maps[stem]}, but its photo is {photos[stem]}, so one of them "
            "has its sides swapped. An array is height by width, and a size is width by height."
        )


def _refuse_other_padding(maps: Sizes, photos: Sizes) -> None:
    """A map may be its photo stretched to a network's one shape, but not the photo with other margins."""
    stretched = len(set(maps.values())) == 1 and not max(maps.values()).has_aspect_of(DISPLAY)
    for stem, size in () if stretched else maps.items():
        if not size.has_aspect_of(photos[stem]):
            raise OcsodError(
                f"The map of {listed([stem])} is {size}, but its photo {photos[stem]}: only one of them has "
                "the display's padding. Give the same photos that the model saw with --photos."
            )
