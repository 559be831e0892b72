"""Finding and reading the list that names the classes of YOLO files or class maps."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import yaml

from ocsod.core.files import stamp
from ocsod.core.images.drawing import Colour
from ocsod.core.layout import has_role, own_words, split_words
from ocsod.core.spreadsheets import SheetRow, find_column, read_rows
from ocsod.core.text import read_text
from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.errors import OcsodError, first_line
from ocsod.tasks.ingest.labelfiles.entries import number

MAX_BYTES = 4 << 20

_FILE_NAMES = (
    r"(data|dataset)\.ya?ml",
    r"labelmap\.txt|label_colou?rs\.txt|objectinfo150\.(txt|csv)",
    r"_?class(es|[_-]?(names|list|dict))\.(txt|csv|tsv|json|ya?ml)|.+\.names|_darknet\.labels",
    r".+\.ya?ml",
    r"(id2label|notes)\.json|labels\.txt",
)
"""The usual names, with the likeliest first."""
_HAS_NAMES = re.compile(r"^names\s*:", re.MULTILINE)
_CVAT_LINE = re.compile(r"(?P<name>.+?)\s*:\s*(?P<colour>\d+\s*,\s*\d+\s*,\s*\d+)?\s*:[^:]*:[^:]*")
_CAMVID_LINE = re.compile(r"(?P<colour>\d+\s+\d+\s+\d+)\s+(?P<name>.+)")
_NUMBERED_LINE = re.compile(r"(?P<value>\d{1,9})(?P<separator>\s*[:=,;\t]\s*|\.?\s+)(?P<name>.+)")
_NUMBER_LAST = re.compile(r"(?P<name>[^:=,;\t]+?)(?P<separator>\s*[:=,;\t]\s*)(?P<value>\d{1,9})")
_HEADING = re.compile(r"classes|categories|(class|label|category)[ _]?names?|.*:", re.IGNORECASE)
_LIST_IN_CODE = re.compile(r"""\s*\[(\s*['"].*)\]\s*""", re.DOTALL)
_QUOTED = re.compile(r"""(['"])(.+)\1""")
_VOC_NAMES = (
    "background aeroplane bicycle bird boat bottle bus car cat chair cow dining_table dog horse motorbike "
    "person potted_plant sheep sofa train tv_monitor"
)


@dataclass(frozen=True)
class ClassList:
    where: str
    names: dict[int, str]
    """Unless the list is `numbered`, a name's key is its place in the list, from 0."""
    numbered: bool = False
    colours: dict[Colour, str] = field(default_factory=dict)
    has_key_points: bool = False


def class_list_file(source: SourceConfig, labels: Path) -> Path | None:
    """Search from the folder of labels up to the dataset's folder."""
    if isinstance(source.classes, Path):
        return source.classes
    if source.path.suffix.lower() in (".yaml", ".yml"):
        return source.path
    for folder in _up_to_dataset(labels, source.path):
        if path := next(filter(_lists_classes, _candidates(folder, stamp(folder))), None):
            return path
    return None


@lru_cache(16)
def _candidates(folder: Path, version: object) -> list[Path]:
    """Thousands of folders of labels may ask for this. The `version` changes with the folder's content."""
    names = sorted(filter(re.compile("|".join(_FILE_NAMES), re.IGNORECASE).fullmatch, os.listdir(folder)))  # noqa: PTH208
    return [
        folder / name for form in _FILE_NAMES for name in names if re.fullmatch(form, name, re.IGNORECASE)
    ]


def find_class_list(source: SourceConfig, labels: Path) -> ClassList | None:
    if isinstance(source.classes, tuple):
        return ClassList(f"the `classes` of the source '{source.name}'", dict(enumerate(source.classes)))
    if path := class_list_file(source, labels):
        return _read(path, stamp(path), any_values=source.kind == "labels")
    if any(re.fullmatch(r"VOC20(0[7-9]|1[0-2])", part) for part in labels.parts[-3:]):
        return ClassList("Pascal VOC's classes", dict(enumerate(_VOC_NAMES.split())), numbered=True)
    return None


@lru_cache(16)
def _read(path: Path, version: object, *, any_values: bool) -> ClassList:
    """Unless `any_values` is set, a line such as `10 dollars` is one name, if no lines count up from 0."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise OcsodError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a list of classes.")
        text = read_text(path)
        if path.suffix.lower() in (".yaml", ".yml"):
            # This loader keeps names such as `no` and `007` as text.
            classes = _from_yaml(path, yaml.load(text, yaml.BaseLoader))
        elif path.suffix.lower() == ".json":
            classes = _from_value(path, json.loads(text))
        else:
            classes = _from_table(path) or _from_lines(path, text, any_values)
    except OSError as error:
        raise OcsodError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise OcsodError(f"{path} is not text in UTF-8. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise OcsodError(f"{path} is no list of classes: it is not YAML{line} ({error.problem}).") from None
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise OcsodError(f"{path} is no list of classes: {first_line(error)}.") from None
    if not classes.names:
        raise OcsodError(f"{path} names no class.")
    return classes


def _up_to_dataset(labels: Path, root: Path) -> Iterator[Path]:
    """A source that names only one part of a dataset, such as `train/labels`, may use the dataset's list."""
    for folder in (labels, *labels.parents):
        if folder.is_dir():
            yield folder
        is_inside = folder != root and folder.is_relative_to(root)
        is_part = (has_role(folder.name) or split_words(folder.name)) and not own_words(folder.name)
        if not (is_inside or is_part or folder.is_file()):
            return


def _lists_classes(path: Path) -> bool:
    """A dataset's folder may hold other YAML files, such as a model's settings."""
    if path.name.startswith(".") or not path.is_file():
        return False
    if path.suffix.lower() not in (".yaml", ".yml") or path.stem.lower().startswith(("class", "_class")):
        return True
    return path.stat().st_size <= MAX_BYTES and bool(_HAS_NAMES.search(read_text(path, errors="replace")))


def _from_yaml(path: Path, content: object) -> ClassList:
    classes, keys = _from_value(path, content), content if isinstance(content, dict) else {}
    # One lost comma or line would move all later names to other numbers.
    count = str(keys.get("nc"))
    if not classes.numbered and count.isdecimal() and int(count) != len(classes.names):
        raise ValueError(f"it has {len(classes.names)} names, but its `nc` is {count}")
    return replace(classes, has_key_points="kpt_shape" in keys)


def _from_value(path: Path, value: object) -> ClassList:
    for key in "names", "categories", "id2label", "classes":
        if isinstance(value, dict) and isinstance(value.get(key), list | dict):
            value = value[key]
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return ClassList(str(path), dict(enumerate(value)))
    if isinstance(value, list) and all(isinstance(each, dict) for each in value):
        pairs = [(each.get("id"), each.get("name")) for each in value]
    elif isinstance(value, dict):
        by_name = not all(str(key).isdecimal() for key in value)
        pairs = [(other, key) if by_name else (key, other) for key, other in value.items()]
    else:
        pairs = [(None, None)]
    if not all(isinstance(key, int | str) and isinstance(name, str) for key, name in pairs):
        raise ValueError("it needs a list of names, or a name for each number")
    return ClassList(str(path), _by_value([(str(key), str(name)) for key, name in pairs]), numbered=True)


class _Columns(NamedTuple):
    name: int
    value: int | None
    colour: list[int]
    has_synonyms: bool
    """ADE20K's list gives a class as "person, individual, someone"."""


def _columns(names: Sequence[str], *, needs_numbers: bool) -> _Columns | None:
    name = find_column(names, ("name", "classname", "labelname", "class", "label", "category"))
    value = find_column(names, ("pixelvalue", "value", "id", "idx", "index", "classid", "labelid"))
    channels = (find_column(names, (word, word[0])) for word in ("red", "green", "blue"))
    colour = [column for column in channels if column is not None]
    if name is None or (needs_numbers and value is None and len(colour) < 3):
        return None
    return _Columns(name, value, colour if len(colour) == 3 else [], "ratio" in names)


def _from_table(path: Path) -> ClassList | None:
    """Return None if the file has no header."""
    if not (rows := _rows(path, needs_numbers=True)) and path.suffix.lower() in (".csv", ".tsv"):
        rows = _rows(path, needs_numbers=False)
        # A name's place is then its number, and a class such as `label` looks like a header.
        if rows and rows[0][1].line > 2:
            raise ValueError("its first lines could be a title or names. Make `name` its first line")
    pairs, colours, numbered = [], {}, False
    for place, (columns, row) in enumerate(rows):
        name, numbered = row.cells[columns.name], columns.value is not None
        name = re.split("[,;]", name)[0] if columns.has_synonyms else name
        pairs.append((str(place) if columns.value is None else row.cells[columns.value], name))
        if columns.colour:
            colours[_colour([row.cells[column] for column in columns.colour], name)] = name
    return ClassList(str(path), _by_value(pairs), numbered, colours) if pairs else None


def _rows(path: Path, *, needs_numbers: bool) -> list[tuple[_Columns, SheetRow]]:
    with suppress(OcsodError):
        return list(read_rows(path, partial(_columns, needs_numbers=needs_numbers), ""))
    return []


def _from_lines(path: Path, text: str, any_values: bool) -> ClassList:
    if in_code := _LIST_IN_CODE.fullmatch(text):
        text = re.sub(r"""(?<=['"])\s*,""", "\n", in_code[1])
    lines = [
        line for each in text.splitlines() if (line := each.strip()) and not line.startswith(("#", "```"))
    ]
    if lines and _HEADING.fullmatch(lines[0]) and not _CVAT_LINE.fullmatch(lines[0]):
        del lines[0]
    for pattern in _CVAT_LINE, _CAMVID_LINE:
        if found := _all_of_form(pattern, lines):
            names = dict(enumerate(line["name"] for line in found))
            colours = {
                _colour(re.findall(r"\d+", line["colour"]), line["name"]): line["name"]
                for line in found
                if line["colour"]
            }
            return ClassList(str(path), names, colours=colours)
    # Names such as `1 euro` may stand among others, so only a list from 0 must number all its lines.
    from_zero = any(re.match(r"0\b", line) for line in lines[:3])
    found = _all_of_form(_NUMBERED_LINE, lines, strict=from_zero)
    if found := found or _all_of_form(_NUMBER_LAST, lines, strict=False):
        counts_up = all(int(line["value"]) == place for place, line in enumerate(found))
        if any_values or counts_up or all(line["separator"].strip(" .") for line in found):
            pairs = [(line["value"], _unquoted(line["name"])) for line in found]
            return ClassList(str(path), _by_value(pairs), numbered=True)
    if len(lines) == 1:
        lines = re.split("[,;]", lines[0].rstrip(",;"))
    plain = list(map(_unquoted, lines))
    # LabelMe's list begins with the name for -1.
    return ClassList(str(path), dict(enumerate(plain[plain[:1] == ["__ignore__"] :])))


def _unquoted(name: str) -> str:
    """A name that was copied from code or from a table may have quotes, and a separator after them."""
    name = name.strip().rstrip(",;") or name
    return quoted[2] if (quoted := _QUOTED.fullmatch(name)) else name


def _all_of_form(form: re.Pattern[str], lines: Sequence[str], *, strict: bool = True) -> list[re.Match[str]]:
    """Match all the lines, or none. If `strict`, refuse a list in which only most lines match."""
    found = list(filter(None, map(form.fullmatch, lines)))
    if strict and len(lines) / 2 <= len(found) < len(lines):
        odd = next(line for line in lines if not form.fullmatch(line))
        raise ValueError(f"the line {odd!r:.80} is not like the others, such as {found[0][0]!r:.80}")
    return found if len(found) == len(lines) else []


def _by_value(pairs: Sequence[tuple[str, str]]) -> dict[int, str]:
    names: dict[int, str] = {}
    for value, name in pairs:
        if not (key := number(value)).is_integer():
            raise ValueError(f"{name!r:.80} has {value!r:.80} for its number")
        if names.setdefault(int(key), name) != name:
            raise ValueError(f"it gives {value} to both {names[int(key)]!r:.80} and {name!r:.80}")
    return names


def _colour(channels: Sequence[str], name: str) -> Colour:
    levels = list(map(number, channels))
    if not all(level.is_integer() and 0 <= level <= 255 for level in levels):
        raise ValueError(
            f"the colour of {name!r:.80} is {list(channels)}, and not three numbers from 0 to 255"
        )
    red, green, blue = map(int, levels)
    return red, green, blue
