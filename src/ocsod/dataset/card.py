"""The README of a release: the list of its shards for `datasets`, and its facts for people.

Every count on a card comes from the shards beside it, so the card of a published folder is true of that
folder.
"""

import html
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import yaml
from msgspec.structs import replace

from ocsod.core.files import replacing
from ocsod.core.tables import Table, escaped, markdown_table, pairs_by_split
from ocsod.core.versioned import decode_versioned, write_json
from ocsod.dataset.reading import CARD, Release
from ocsod.schemas.credits import Credit
from ocsod.schemas.description import AUTHORS_SECTIONS, FILE_NAME, FORMAT_VERSION, Description, Figure
from ocsod.schemas.hashing import digest
from ocsod.schemas.modes import MODES, ModeSpec
from ocsod.schemas.records import Split
from ocsod.schemas.release import (
    NO_PAIRS,
    PAIRS,
    PSEUDO_LABELS,
    QUESTION_COLUMNS,
    columns_of,
    is_mode,
    public_name,
)
from ocsod.schemas.summary import ONE_MODEL

REPORT = "report.html"
RECIPE = "recipe"
VALIDITY_NOTE = (
    "The gIoU rows are of predictors that ignore the text, and are handed the masks of each photo's "
    "pairs. A strong tie is an age or a gender that is far more common with one object or occupation than "
    "with others. The blind reader helped to choose the pairs, so its rate is optimistic. The command "
    "ocsod evaluate dataset gives more figures."
)

_HUB_LICENSE = re.compile(
    r"cc-by(-nc)?(-sa|-nd)?-4\.0|cc-by(-nc)?(-sa)?-3\.0|cc0-1\.0|mit|apache-2\.0|bsd-[23]-clause|odc-by|odbl|pddl"
    r"|cdla-(permissive-[12]|sharing-1)\.0"
)
"""The Hub refuses a card whose licence it has no id for. These are its usual ones for data."""
_FIRST_HEADINGS = (
    *("Quality", "Counts", "Sources and licences", "Citations", "Instructions"),
    *("Columns of the pairs", "Columns of the pseudo-labels"),
)
"""The headings of a card that has no description beside it, as in format 1."""
_FENCE_OR_HEADING = re.compile(r"^(?:(```|~~~).*?^\1|## +([^\n]*?) *$)", re.MULTILINE | re.DOTALL)


class RowKind(NamedTuple):
    """The columns that a card counts rows by. Their values are None where a hidden test withholds them."""

    image_id: str
    license: str
    mode: str
    source: str
    status: str | None
    writer: str | None
    verifier: str | None


class Contents:
    """The counts of a release's rows."""

    def __init__(self, release: Release) -> None:
        self.rows: Counter[str] = Counter()
        """The number of rows in each config that has shards of its own."""
        self.pairs: Counter[tuple[Split, RowKind]] = Counter()
        licenses = {}
        for config in release.stored:
            for split in release.listed[config]:
                for values, count in release.tally(config, split, RowKind._fields).items():
                    kind = RowKind(*values)
                    self.rows[config] += count
                    licenses[kind.image_id] = kind.license
                    if is_mode(config):
                        self.pairs[split, kind] += count
        self.licenses = Counter(licenses.values())
        """The number of photos under each licence."""
        self.photos = len({kind.image_id for _, kind in self.pairs})
        """The number of photos that have a pair."""

    def models(self, role: str) -> list[str]:
        return sorted(filter(None, {getattr(kind, role) for _, kind in self.pairs}))

    def pairs_table(self, by: str) -> Table:
        counted = (
            (getattr(kind, by) or "hidden", split, count) for (split, kind), count in self.pairs.items()
        )
        return pairs_by_split(by, counted)

    def licenses_table(self) -> Table:
        ranked = sorted(self.licenses.items(), key=lambda item: (-item[1], item[0]))
        return Table("Licences of the photos", ("licence", "photos"), list(ranked))


def figures_table(figures: Iterable[Figure], title: str) -> Table:
    def row(figure: Figure) -> tuple[str | int, ...]:
        interval = " to ".join(f"{end:.3f}" for end in figure.interval or ())
        return figure.label, f"{figure.value:.3f}", interval, figure.items

    return Table(title, ("figure", "value", "95% interval", "of"), list(map(row, figures)))


def validity_table(description: Description) -> Table:
    return figures_table((figure for figure in description.figures if figure.headline), "Validity")


def write_card(
    release: Release,
    description: Description,
    added: Mapping[str, str],
    *,
    has_report: bool = False,
    repository: str = "",
) -> Contents:
    """Write the description and then the card, which makes the draft `release` one that others can open.

    `added` has the sections that were added by hand to an earlier card. `repository` is its name on the Hub.
    """
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"text": escaped, "table": markdown_table, "number": "{:,}".format}
    about, contents = description.about, Contents(release)
    own = {heading: getattr(about, key) for key, heading in AUTHORS_SECTIONS.items()} | about.sections
    body = environment.get_template("card.md.jinja").render(
        release=release,
        description=description,
        about=about,
        contents=contents,
        validity=validity_table(description),
        validity_note=VALIDITY_NOTE,
        sections={heading: text.strip() for heading, text in own.items() if text.strip()},
        location=repository or "PATH_OF_THIS_FOLDER",
        has_report=has_report,
        has_recipe=(release.folder / RECIPE).is_dir(),
        modes=_modes(release, description),
        question_columns=QUESTION_COLUMNS,
        columns=dict(_column_tables(release)),
    )
    headings = tuple(_sections(body))
    body += "".join(f"\n## {name}\n\n{text}\n" for name, text in added.items() if name not in headings)
    header = yaml.safe_dump(_header(release, description), sort_keys=False, allow_unicode=True)
    card = f"---\n{header}---\n\n{body}".encode()
    write_json(release.folder / FILE_NAME, replace(description, card=digest(card), headings=headings))
    with replacing(release.folder / CARD) as scratch:
        scratch.write_bytes(card)
    return contents


def read_description(release: Release) -> Description:
    """A release of format 1 has only its card, so its description is read from that."""
    if (path := release.folder / FILE_NAME).is_file():
        return decode_versioned(path.read_bytes(), Description, FORMAT_VERSION, path)
    sections, contents = _sections(_text(release)), Contents(release)
    quality = [html.unescape(line) for line in re.findall(r"(?m)^- (.*)", sections.get("Quality", ""))]
    for model in sorted({*contents.models("writer"), *contents.models("verifier")}, key=len, reverse=True):
        quality = [line.replace(model, public_name(model)) for line in quality]
    if set(contents.models("writer")) & set(contents.models("verifier")):
        quality.append(ONE_MODEL)
    return Description(FORMAT_VERSION, "", {}, tuple(_first_credits(sections)), tuple(quality))


def added_sections(release: Release) -> dict[str, str]:
    """Return the sections that someone has added to the card by hand."""
    ours = _stored(release).headings or _FIRST_HEADINGS
    return {name: text for name, text in _sections(_text(release)).items() if name not in ours}


def is_edited(release: Release) -> bool:
    """Whether the card may differ from what ocsod wrote. Format 1 kept no record of that."""
    return bool(release.card) and digest(release.card) != _stored(release).card


def _stored(release: Release) -> Description:
    has_one = (release.folder / FILE_NAME).is_file()
    return read_description(release) if has_one else Description(FORMAT_VERSION, "", {})


def _text(release: Release) -> str:
    return release.card.decode().replace("\r\n", "\n")


def _sections(markdown: str) -> dict[str, str]:
    """Return the text under each second-level heading. A line inside a code block is no heading."""
    headings = [found for found in _FENCE_OR_HEADING.finditer(markdown) if found[2]]
    ends = [*(found.start() for found in headings[1:]), len(markdown)]
    return {found[2]: markdown[found.end() : end].strip() for found, end in zip(headings, ends, strict=False)}


def _first_credits(sections: Mapping[str, str]) -> Iterator[Credit]:
    """Format 1 lists the sources in a table, and their citations apart from it."""
    rows = re.findall(r"(?m)^\| (.*) \| (.*) \| (.*) \| (.*) \|$", sections.get("Sources and licences", ""))[
        2:
    ]
    citations = re.findall(r"(?m)^- (?!The method:|The pseudo-labels:)(.*)", sections.get("Citations", ""))
    for place, row in enumerate(rows):
        source, title, license, homepage = map(html.unescape, row)
        # The card shows the citations as one list, so it does not matter which source holds which.
        citation = " / ".join(citations[place:] if row is rows[-1] else citations[place : place + 1])
        yield Credit(source, title, license, html.unescape(citation), homepage)


def _modes(release: Release, description: Description) -> Sequence[ModeSpec]:
    """Format 1 does not describe its modes, and has only the built-in ones."""
    return description.modes or [MODES[name] for name in release.modes if name in MODES]


def _column_tables(release: Release) -> Iterator[tuple[str, dict[str, str]]]:
    for config, title in (PAIRS, "pairs"), (PSEUDO_LABELS, "pseudo-labels"):
        if groups := release.groups(config):
            known = columns_of(config)
            yield title, {name: known[name][1] for name in groups[0].shard.columns if name in known}


def _header(release: Release, description: Description) -> dict[str, Any]:
    about = description.about
    license = re.sub(r"[ _]+", "-", about.license.strip().lower())
    configs = [_config(name, release.listed[name]) for name in release.stored]
    has_pairs = bool(release.shards(PAIRS))
    default = _config(PAIRS, release.listed[PAIRS] if has_pairs else {"train": [NO_PAIRS]}) | {
        "default": True
    }
    return {
        "pretty_name": about.title,
        "license": license if _HUB_LICENSE.fullmatch(license) else "other",
        "language": description.languages,
        "task_categories": ["image-segmentation"],
        "ocsod_format": release.format,
        **({"ocsod_withheld": sorted(release.withheld)} if release.withheld else {}),
        # `datasets` opens the first config's files whichever one is asked for.
        "configs": [default, *configs] if has_pairs else [*configs, default],
    }


def _config(name: str, splits: Mapping[Split, Sequence[str]]) -> dict[str, Any]:
    data_files = [{"split": split, "path": list(paths)} for split, paths in splits.items() if paths]
    return {"config_name": name, "data_files": data_files}
