"""Reading a CSV as spreadsheets save it: with any separator, a title, empty rows or decimal commas."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from ocsod.core.text import open_text
from ocsod.schemas.errors import OcsodError

H = TypeVar("H")

HEADER_WITHIN = 20
"""The header must be among this many first rows. A spreadsheet often has a title above it."""
MAX_TEXT_BYTES = 256 << 20
"""This is about five million rows."""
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
"""The usual names of the column that names the photo, with the likeliest first."""

_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")


class SheetRow(NamedTuple):
    line: int
    cells: list[str]
    """There is one stripped cell for each name in the header."""
    overlong: bool
    """Whether the row goes on beyond the header, as it does after an unquoted separator."""


def read_rows(
    path: Path, parse_header: Callable[[list[str]], H | None], needs: str
) -> Iterator[tuple[H, SheetRow]]:
    """Yield each row below the header, together with what `parse_header` made of the header.

    The header is the first row that `parse_header` accepts. It gets the names in lower case, without units,
    spaces or punctuation: "X_min (px)" comes as "xmin". `needs` tells the user what a header must name.
    """
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise OcsodError(f"{path} is over the limit of {MAX_TEXT_BYTES >> 20} MiB. Split it.")
    try:
        for delimiter in ",;\t|":
            with open_text(path) as file:
                rows = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
                for names in islice(rows, HEADER_WITHIN):
                    if header := parse_header([_normalized(name) for name in names]):
                        width = len(names)
                        for row in rows:
                            if any(cells := [cell.strip() for cell in row]) and row != names:
                                cells += [""] * (width - len(cells))
                                yield header, SheetRow(rows.line_num, cells[:width], any(cells[width:]))
                        return
    except (UnicodeDecodeError, csv.Error) as error:
        raise OcsodError(f"{path} is not a CSV in UTF-8 ({error}). Save it as 'CSV UTF-8'.") from None
    raise OcsodError(f"{path} needs a header that names {needs}")


def find_column(names: Sequence[str], synonyms: Sequence[str]) -> int | None:
    """Return the index of the first synonym that the header has."""
    return next((names.index(name) for name in synonyms if name in names), None)


def with_decimal_points(cells: Sequence[str], largest: float) -> list[str]:
    """Replace decimal commas with points, in cells whose numbers are at most `largest`.

    The comma of 1,234 could also mark thousands. Unless another cell shows which it is, the cells stay as
    they are, and so do not parse as numbers.
    """
    decimal = any(
        "," in cell and not (_THOUSANDS.fullmatch(cell) and abs(int(cell.replace(",", ""))) <= largest)
        for cell in cells
    )
    return [cell.replace(",", ".") for cell in cells] if decimal else list(cells)


def _normalized(name: str) -> str:
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", name.casefold())
