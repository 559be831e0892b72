"""Reading the text files that users write, and showing text that users and models wrote."""

import io
import json
import re
from collections.abc import Sequence
from mmap import mmap
from pathlib import Path
from typing import TextIO

_WORD = re.compile(r"[^\W_]+")
_ASCII_WORDS = bytes(ord(chr(code).lower() if chr(code).isalnum() else " ") for code in range(128)).ljust(256)
COMMON_WORDS = frozenset(
    _WORD.findall(
        "a about after all am an and any are as at be before by can for from get had has have he her here "
        "his how i if in into is it its like likes me more my need needs not of on one or our out s she so "
        "some something that the their them there they this to up want wants what when where whether which "
        "while who whose will with without would"
    )
)
"""These words say nothing about the subject of a portrait or an intent."""
_MOST_LISTED = 10
_encoding = json.detect_encoding
"""Tells UTF-8, UTF-16 and UTF-32 apart by a file's first four bytes, with or without a byte order mark."""


def open_text(path: Path, errors: str = "strict") -> TextIO:
    file = path.open("rb")
    return io.TextIOWrapper(file, _encoding(file.peek()[:4]), errors)


def read_text(path: Path, errors: str = "strict") -> str:
    with open_text(path, errors) as file:
        return file.read()


def as_utf8(content: bytes | mmap) -> memoryview:
    """Give a large file to a parser that takes UTF-8 bytes. Plain UTF-8 is not copied."""
    encoding = _encoding(content[:4])
    return memoryview(content if encoding == "utf-8" else str(content, encoding).encode())


def printable(text: str) -> str:
    """Replace each control character with a space, so that the text cannot command a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def one_line(text: str) -> str:
    """Make the text printable, with single spaces between its words."""
    return " ".join(printable(text).split())


def listed(names: Sequence[str]) -> str:
    """Join the first few names for a message."""
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(name if name.isprintable() else ascii(name) for name in names[:_MOST_LISTED]) + more


def spaced(word: str) -> str:
    """Write an identifier such as `free_viewing` as words."""
    return word.replace("_", " ")


def words_of(text: str) -> list[str]:
    if text.isascii():  # A build reads the words of every text several times, and this is much faster.
        return text.encode().translate(_ASCII_WORDS).decode().split()
    return _WORD.findall(text.casefold())


def duration(seconds: float) -> str:
    """Write a rough length of time, such as `40 minutes`."""
    if seconds < 100:
        return f"{max(2, round(seconds))} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 100 * 60 else f"{seconds / 3600:,.1f} hours"
