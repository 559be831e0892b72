"""A CSV as spreadsheets save it: any separator, a title above the header, empty rows, decimal commas."""

import csv
import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from ocsod.schemas.errors import OcsodError

H = TypeVar("H")

HEADER_WITHIN = 20
"""Rows. A spreadsheet often has a title above its header."""
MAX_TEXT_BYTES = 256 << 20
"""Some five million rows."""
PHOTO_NAMES = (
    "filename",
    "imagename",
    "imagepath",
    "image",
    "file",
    "filepath",
    "photo",
    "path",
    "imageid",
    "stem",
    "name",
)
"""What people call the column that names the photo, the likeliest first."""

_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")


class Row(NamedTuple):
    line: int
    cells: list[str]
    """Stripped, and one for each name in the header."""
    overlong: bool
    """Whether the row goes on beyond the header, as it does after an unquoted separator."""


def read_rows(path: Path, understand: Callable[[list[str]], H | None], needs: str) -> Iterator[tuple[H, Row]]:
    """The rows below the first one of which `understand` makes a header, each with that header.

    It gets names in lower case, without units, spaces or punctuation: "X_min (px)" comes as "xmin".
    `needs` says what a header must name, for the error if there is none.
    """
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise OcsodError(f"{path} is over the limit of {MAX_TEXT_BYTES >> 20} MiB. Split it.")
    with path.open("rb") as raw:
        encoding = json.detect_encoding(raw.read(4))
    try:
        for delimiter in ",;\t|":
            with path.open(encoding=encoding) as file:
                rows = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
                for names in islice(rows, HEADER_WITHIN):
                    if header := understand([_bare(name) for name in names]):
                        width = len(names)
                        for row in rows:
                            if any(cells := [cell.strip() for cell in row]) and row != names:
                                cells += [""] * (width - len(cells))
                                yield header, Row(rows.line_num, cells[:width], any(cells[width:]))
                        return
    except (UnicodeDecodeError, csv.Error) as error:
        raise OcsodError(f"{path} is not a CSV in UTF-8 ({error}). Save it as 'CSV UTF-8'.") from None
    raise OcsodError(f"{path} needs a header that names {needs}")


def find_column(names: Sequence[str], synonyms: Sequence[str]) -> int | None:
    """The place of the first synonym that the header has."""
    return next((names.index(name) for name in synonyms if name in names), None)


def with_decimal_points(cells: Sequence[str], largest: float) -> list[str]:
    """Numbers of one kind, none above `largest`, with any decimal commas as points.

    1,234 could be either kind of number. Unless another cell settles that, it stays, and is no float.
    """
    settled = any(
        "," in cell and not (_THOUSANDS.fullmatch(cell) and abs(int(cell.replace(",", ""))) <= largest)
        for cell in cells
    )
    return [cell.replace(",", ".") for cell in cells] if settled else list(cells)


def _bare(name: str) -> str:
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", name.casefold())
