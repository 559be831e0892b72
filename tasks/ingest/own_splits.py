"""Finding the split and the groups that a source gives each photo, in its folders, files and lists."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ocsod.core.names import FileName, folded
from ocsod.core.progress import log
from ocsod.core.text import read_text
from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.records import Split
from ocsod.tasks.ingest.listing import ANY_SPLIT, OpenedPhoto
from ocsod.tasks.splits.assignment import SplitRequest

_SPLIT_WORDS: dict[str, frozenset[Split]] = {
    **dict.fromkeys(("train", "training"), frozenset({"train"})),
    **dict.fromkeys(("val", "valid", "validation"), frozenset({"validation"})),
    **dict.fromkeys(("test", "testing"), frozenset({"test"})),
    "trainval": ANY_SPLIT - {"test"},
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_A-Za-z]+")
_SPLIT_AND_REST = re.compile(rf"({'|'.join(sorted(_SPLIT_WORDS, key=len, reverse=True))})?(.*)")
_GENERIC_WORD = re.compile(
    r"(image|img|photo|mask|gt|label|annotation|instance|set|(auto)?split|list)s?|coco|b?box(es)?"
)
"""These words say nothing about which dataset a file belongs to."""
_LIST_FOLDERS = ".", "ImageSets/Segmentation", "ImageSets/Main", "ImageSets", "splits"
_NAME_IN_LINE = tuple(
    map(re.compile, (r"\s*[\"']([^\"']+)[\"']", r"\s*(\S+?\.\w+)[\s,;]", r"\s*([^\s,;]+)[\s,;][-\d\s,;]*$"))
)
"""A photo's name in a list may be in quotes, or be followed by its mask's path or by its class's number."""
_ROBOFLOW_COPY = re.compile(r"(.+)\.rf\.[0-9A-Za-z]+")


class _SplitName(NamedTuple):
    """The name of a file or folder, such as `shelves_val_images`, taken apart."""

    splits: frozenset[Split]
    other_words: tuple[str, ...]

    @classmethod
    def parse(cls, name: str) -> "_SplitName":
        splits: frozenset[Split] = frozenset()
        others = []
        for word in map(str.lower, _WORD.findall(name)):
            found = _SPLIT_AND_REST.fullmatch(word)
            assert found  # Both parts of the pattern may be empty.
            splits |= _SPLIT_WORDS.get(found[1], frozenset())
            if found[2] and not _GENERIC_WORD.fullmatch(found[2]):
                others.append(found[2])
        return cls(splits, tuple(others))


def split_requests(source: SourceConfig, photos: Sequence[OpenedPhoto]) -> list[SplitRequest]:
    """Find the splits that each photo of one source may go to, and the groups that it must stay with."""
    reader = _SplitReader(source)
    if source.group_pattern and photos and not any(reader.pattern_group(each.file) for each in photos):
        raise OcsodError(
            f"The group_pattern {source.group_pattern!r} matches no photo of the source '{source.name}', "
            f"such as {photos[0].file.name}. Correct it or remove it."
        )
    requests = list(map(reader.request, photos))
    stated = Counter(
        " or ".join(sorted(request.allowed))
        for request, opened in zip(requests, photos, strict=True)
        if request.allowed != opened.listed.splits
    )
    if stated:
        counts = ", ".join(f"{count:,} in {splits}" for splits, count in sorted(stated.items()))
        log.print(f"The source '{source.name}' keeps its own splits ({counts}), as `keep_splits` is on.")
    return requests


class _SplitReader:
    def __init__(self, source: SourceConfig) -> None:
        self._source = source
        self._roots = [_dataset_folder(path) for path in (source.path, source.photos) if path]
        self._names_in = cache(_names_in)
        self._stated_by_root = next(filter(None, map(self._stated_by, self._roots)), frozenset())
        self._lists_for = cache(self._read_lists)
        self._image_sets = cache(_image_sets)
        self._stated_inside = cache(self._stated_in_folders)

    def request(self, opened: OpenedPhoto) -> SplitRequest:
        listed, file = opened.listed, opened.file
        groups = {*listed.groups(), *self._named_groups(file)}
        if listed.coco_id is not None:
            groups.add(f"coco:{listed.coco_id}")
        allowed = listed.splits
        if listed.labels_path and self._source.keep_splits and not self._source.split:
            # A file of labels may take its photos from the folder of another split, so it comes first.
            allowed = (
                self._stated_inside(listed.labels_path)
                or self._stated_inside(file.parent)
                or self._stated_in_lists(file, listed.labels_path)
                or self._stated_by_root
                or allowed
            )
        return SplitRequest(
            opened.photo.id, opened.fingerprint, frozenset(groups), allowed, self._source.name
        )

    def pattern_group(self, file: Path) -> str | None:
        """Search the source's `group_pattern` in the file's name, and then in its path within the source."""
        if not (pattern := self._source.group_pattern):
            return None
        paths = (file.relative_to(root).as_posix() for root in self._roots if file.is_relative_to(root))
        found = re.search(pattern, file.name) or re.search(pattern, next(paths, file.name))
        return found and ("/".join(found.groups("")) if found.re.groups else found[0])

    def _named_groups(self, file: Path) -> Iterator[str]:
        """A name such as `0001` is in many datasets, so these groups never reach beyond their source."""
        if copy := _ROBOFLOW_COPY.fullmatch(file.stem):
            yield f"{self._source.name}:copies:{copy[1]}"
        if group := self.pattern_group(file):
            yield f"{self._source.name}:pattern:{group}"

    def _stated_by(self, path: Path) -> frozenset[Split]:
        """Return the splits that the name of a file or folder states, if it states any.

        A name such as `test` or `val_images` is enough by itself. `shelves_test` counts only beside a name
        such as `shelves_train`, since `crash_test` is no split. `train` needs a neighbour too, because tools
        give that name to a whole dataset that nobody has split.
        """
        name = _parsed_name(path)
        if name.splits not in _SPLIT_WORDS.values():
            return frozenset()
        is_enough = not name.other_words and "train" not in name.splits
        stated = is_enough or self._names_in(path.parent)[name.other_words] - name.splits
        return name.splits if stated else frozenset()

    def _stated_in_folders(self, path: Path) -> frozenset[Split]:
        """Find the innermost part of the path that names a split, below the dataset's own folder."""
        inside = (step for step in (path, *path.parents) if any(root in step.parents for root in self._roots))
        return next(filter(None, map(self._stated_by, inside)), frozenset())

    def _stated_in_lists(self, file: Path, labels: Path) -> frozenset[Split]:
        # A download of Pascal VOC has its ImageSets some folders down, beside the labels.
        lines = self._lists_for(self._image_sets(labels)).get(folded(file.stem), [])
        in_own_folder = [line for line in lines if line[0][-1:] == (folded(file.parent.name),)]
        stated = [splits for _, splits in in_own_folder or lines]
        # Pascal VOC lists a photo in both train.txt and trainval.txt. If lists disagree, test comes first.
        return min(
            stated,
            key=lambda splits: (len(splits), "test" not in splits, "train" in splits),
            default=frozenset(),
        )

    def _read_lists(
        self, beside: tuple[Path, ...]
    ) -> dict[str, list[tuple[tuple[str, ...], frozenset[Split]]]]:
        """For each stem in files such as `test.txt`, give the folders before it and that file's splits."""
        lines = defaultdict(list)
        for folder in (*(root / name for root in self._roots for name in _LIST_FOLDERS), *beside):
            for path in sorted(folder.glob("*.[tT][xX][tT]")):
                name = _SplitName.parse(path.stem)
                if not name.splits or name.other_words or not (splits := self._stated_by(path)):
                    continue
                for line in read_text(path, errors="replace").splitlines():
                    spellings = {line, *(each[1] for form in _NAME_IN_LINE if (each := form.match(line)))}
                    for folders, stem in map(FileName.parse, spellings):
                        lines[folded(stem)].append((folders, splits))
            if lines:
                break
        return lines


def _image_sets(labels: Path) -> tuple[Path, ...]:
    folders = (labels.parent / name for name in _LIST_FOLDERS if name.startswith("ImageSets"))
    return tuple(filter(Path.is_dir, folders))


def _dataset_folder(path: Path) -> Path:
    """Climb from a file, or from a folder such as `annotations`, to the folder that holds the dataset."""
    folder = path if path.is_dir() else path.parent
    is_generic = _WORD.search(folder.name) and not any(_SplitName.parse(folder.name))
    return folder.parent if is_generic else folder


def _names_in(folder: Path) -> dict[tuple[str, ...], set[Split]]:
    """Collect the splits that the names in a folder mention, by the other words of those names."""
    splits: dict[tuple[str, ...], set[Split]] = defaultdict(set)
    for name in map(_parsed_name, folder.glob("[!.]*")):
        splits[name.other_words] |= name.splits
    return splits


def _parsed_name(path: Path) -> _SplitName:
    return _SplitName.parse(path.name if path.is_dir() else path.stem)
