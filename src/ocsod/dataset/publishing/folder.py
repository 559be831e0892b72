"""Write the folder that others get.

Each row of the listed shards is written again. So the folder never gets an earlier build's shards, or a file
that someone left in the release.
"""

import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import tomlkit
from msgspec.structs import replace

from ocsod.core.progress import Progress
from ocsod.dataset.card import RECIPE, REPORT, Contents, added_sections, write_card
from ocsod.dataset.publishing.croissant import write_croissant
from ocsod.dataset.publishing.hidden_test import as_questions, with_public_ids
from ocsod.dataset.reading import CARD, Release, Row
from ocsod.dataset.writing import released_photo, require_empty, staging, withholding, write_shards
from ocsod.schemas.description import Description
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.records import Split
from ocsod.schemas.release import PAIRS, QUESTION_COLUMNS, Withheld, is_mode, public_name

ReportWriter = Callable[[Path], None]

_NOTICES = "LICEN[CS]E", "LICEN[CS]E.txt", "LICEN[CS]E.md", "CITATION.cff"
"""The files of the authors' own that go with a release."""
_KEEP_PRIVATE = "**Keep this folder private.** It has the answers of a hidden test split."


class Part(NamedTuple):
    """The rows of one config and split, in their order."""

    config: str
    split: Split
    schema: pa.Schema
    rows: Iterable[Row]
    null: frozenset[str]
    """The columns that are withheld, whatever the rows hold."""


def parts_of(release: Release) -> list[Part]:
    """Open every shard now, since a build may replace the release while it is copied."""
    parts = []
    for config in release.stored:
        for split in release.listed[config]:
            if groups := release.groups(config, split):
                rows = (row for group in groups for row in group.read_with_nulls())
                shard = groups[0].shard
                cleaned = _cleaned(rows) if release.format == 1 else rows
                parts.append(Part(config, split, shard.schema, cleaned, shard.withheld))
    return parts


def hidden_folder(out: Path) -> Path:
    """It lies beside the public folder, so that no upload or archive of that folder includes it."""
    return out.resolve().with_name(f"{out.resolve().name}-hidden")


def check_publishing(release: Release, out: Path, withhold: Collection[Withheld]) -> None:
    """Check the request before anything is written, on the disk or on the Hub."""
    if not release.stored:
        raise OcsodError(f"{release.folder} has no rows. Its {CARD} says why.")
    require_empty(out)
    if "test_answers" in withhold:
        if "test_answers" in release.withheld:
            raise OcsodError(f"The test split of {release.folder} is hidden already. Leave out --hide-test.")
        release.require(PAIRS, "test")
        require_empty(hidden_folder(out))


@dataclass(frozen=True)
class Publisher:
    release: Release
    description: Description
    progress: Progress
    repository: str = ""
    """The dataset's name on the Hub, if it goes there."""

    def publish(self, out: Path, withhold: Collection[Withheld], report: ReportWriter | None) -> Contents:
        """Without a `report`, the folder has none."""
        release, parts = self.release, parts_of(self.release)
        withheld = release.withheld.union(withhold)
        with ExitStack() as folders:
            public = folders.enter_context(staging(out, CARD))
            if "test_answers" in withhold:
                self._write_answers(folders.enter_context(staging(hidden_folder(out), CARD)))
                parts = list(self._without_answers(parts))
            if "photos" in withhold:
                parts = [part._replace(null=part.null | {"image"}) for part in parts]
            return self.write(public, parts, withheld, report)

    def write(
        self, folder: Path, parts: Iterable[Part], withheld: Collection[Withheld], report: ReportWriter | None
    ) -> Contents:
        draft = self._write_rows(folder, parts, withheld, "Writing")
        self._copy_recipe(folder, with_seed="test_answers" not in withheld)
        for notice in (path for pattern in _NOTICES for path in self.release.folder.glob(pattern)):
            shutil.copyfile(notice, folder / notice.name)
        added = added_sections(self.release)
        contents = write_card(
            draft, self.description, added, has_report=bool(report), repository=self.repository
        )
        write_croissant(draft, self.description, contents, self.repository)
        if report:
            report(folder / REPORT)
        return contents

    def _without_answers(self, parts: Iterable[Part]) -> Iterator[Part]:
        photos = self.release.photos()
        for part in parts:
            if part.split != "test":
                yield part
            elif is_mode(part.config):
                null = part.null | set(part.schema.names).difference(QUESTION_COLUMNS)
                yield part._replace(rows=as_questions(part.rows, photos), null=null)

    def _write_answers(self, folder: Path) -> None:
        """The hidden folder is a release of the test split alone. It keeps its photos, for the scorers."""
        answers = [
            part._replace(rows=with_public_ids(part.rows)) if is_mode(part.config) else part
            for part in parts_of(self.release)
            if part.split == "test"
        ]
        draft = self._write_rows(folder, answers, self.release.withheld, "Hiding the test")
        dataset = self.description.dataset | {"description": _KEEP_PRIVATE}
        write_card(draft, replace(self.description, dataset=dataset), {})

    def _write_rows(
        self, folder: Path, parts: Iterable[Part], withheld: Collection[Withheld], stage: str
    ) -> Release:
        files: dict[str, dict[Split, list[str]]] = {}
        done, total = count(1), sum(map(self.release.count, self.release.stored))

        def shown(part: Part) -> Iterator[Row]:
            nulls = dict.fromkeys(part.null)
            for row in part.rows:
                self.progress(stage, next(done), total)
                yield row | nulls

        for part in parts:
            schema = withholding(part.schema, part.null)
            if names := write_shards(folder, part.config, part.split, schema, shown(part)):
                files.setdefault(part.config, {})[part.split] = names
        self.progress(stage, written := next(done) - 1, written)
        return Release.draft(folder, files, self.release.format, withheld)

    def _copy_recipe(self, folder: Path, *, with_seed: bool) -> None:
        """With the seed, anyone could work out which targets of a test photo the build chose."""
        for pattern in "*.toml", "prompts/*.jinja":
            for path in (self.release.folder / RECIPE).glob(pattern):
                copy = folder / path.relative_to(self.release.folder)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
                if path.suffix == ".toml" and not with_seed:
                    settings = tomlkit.parse(path.read_bytes())
                    settings.pop("seed", None)
                    copy.write_text(settings.as_string(), encoding="utf-8")


def copied_report(release: Release) -> ReportWriter | None:
    """The report of format 1 quotes rejected text and paths, so it is never passed on."""
    if release.format == 1 or not (release.folder / REPORT).is_file():
        return None
    content = (release.folder / REPORT).read_bytes()

    def write(path: Path) -> None:
        path.write_bytes(content)

    return write


def _cleaned(rows: Iterable[Row]) -> Iterator[Row]:
    """In format 1, a photo still has its metadata, and a model may be named by its path."""
    photo = lru_cache(1)(released_photo)
    for row in rows:
        models = {role: public_name(row[role]) for role in ("writer", "verifier") if row.get(role)}
        yield row | models | {"image": row["image"] and photo(row["image_id"], row["image"])}
