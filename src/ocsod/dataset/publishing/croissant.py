"""`croissant.json`: the dataset's files and columns, and the Responsible AI fields that NeurIPS asks for.

Each of those fields starts with the authors' text, and ends with what is true of any build.
"""

import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa

from ocsod.core.files import sha256_of
from ocsod.dataset.card import Contents
from ocsod.dataset.reading import Release
from ocsod.schemas.config.dataset import DatasetConfig
from ocsod.schemas.description import AUTHORS_SECTIONS, Description
from ocsod.schemas.records import Split
from ocsod.schemas.release import PAIRS, PSEUDO_LABELS, columns_of, is_mode

FILE_NAME = "croissant.json"

Json = dict[str, Any]

_PARQUET = "application/x-parquet"
_TERMS = """
    arrayShape citeAs column containedIn equivalentProperty extract field fileObject fileProperty fileSet
    format includes isArray isLiveDataset jsonPath key md5 parentField path recordSet references regex
    repeated replace samplingRate separator source subField transform
"""
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "prov": "http://www.w3.org/ns/prov#",
    "conformsTo": "dct:conformsTo",
    "name": {"@container": "@language"},
    "description": {"@container": "@language"},
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    **{term: f"cr:{term}" for term in _TERMS.split()},
}
"""The vocabulary of Croissant 1.1."""


def still_to_write(about: DatasetConfig, repository: str = "") -> list[str]:
    """Return the keys of `[dataset]` that a submission needs, and that only its authors can fill in."""
    keys = "title", "description", "authors", "license", "homepage", "citation", *AUTHORS_SECTIONS
    unset = DatasetConfig()
    return [
        key
        for key in keys
        if getattr(about, key) == getattr(unset, key) and not (key == "homepage" and repository)
    ]


def write_croissant(release: Release, description: Description, contents: Contents, repository: str) -> None:
    about, home = description.about, _hub_page(repository)
    licenses = [about.license] if about.license else []
    if "photos" not in release.withheld:
        licenses += sorted(contents.licenses)
    tables = list(_tables(release))
    document = {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.1",
        "name": about.title,
        "description": _joined(about.description, _summary(release, contents)),
        "url": about.homepage or home,
        "version": about.version,
        "license": list(dict.fromkeys(licenses or [credit.license for credit in description.credits])),
        "creator": [{"@type": "sc:Person", "name": name} for name in about.authors],
        "citeAs": about.citation,
        "datePublished": datetime.now(UTC).date().isoformat(),
        "inLanguage": description.languages,
        "keywords": ["saliency", "segmentation", "vision-language"],
        **_responsible_ai(description, contents),
        "distribution": list(_distribution(release, tables, home)),
        "recordSet": [_record_set(release, *table) for table in tables],
    }
    text = json.dumps({key: value for key, value in document.items() if value not in ("", [])}, indent=2)
    (release.folder / FILE_NAME).write_text(text + "\n")


def _hub_page(repository: str) -> str:
    if not repository:
        return ""
    from huggingface_hub import constants

    return f"{constants.ENDPOINT}/datasets/{repository}"


def _summary(release: Release, contents: Contents) -> str:
    pairs, labels = contents.pairs.total(), contents.rows[PSEUDO_LABELS]
    facts = {
        f"{pairs:,} pairs on {contents.photos:,} photos. A pair is an instruction that describes an "
        "observer, and the mask of what that observer would look at.": pairs,
        f"{labels:,} photos have a mask that was made from boxes alone.": labels,
        "The photos are not included: `ocsod hydrate` restores them from your own copies.": (
            "photos" in release.withheld
        ),
        "The answers of the test split are hidden.": "test_answers" in release.withheld,
    }
    return " ".join(fact for fact, holds in facts.items() if holds)


def _responsible_ai(description: Description, contents: Contents) -> Json:
    about, has_pairs = description.about, bool(contents.pairs)
    sources = ", ".join(credit.title for credit in description.credits) or "its sources"

    def field(own: str, always: str, of_pairs: str) -> str:
        return _joined(own, f"{always} {of_pairs}" if has_pairs else always)

    return {
        "rai:dataUseCases": field(
            about.use_cases,
            "The dataset is for training and evaluating models of saliency.",
            "Its pairs test whether a model segments what a described observer would look at.",
        ),
        "rai:dataLimitations": field(
            about.limitations,
            "No mask is a record of gaze. A mask that a model made is an estimate, and its row says so.",
            "A language model imagined the observers, and wrote their instructions.",
        ),
        "rai:dataBiases": field(
            about.biases,
            f"The scenes and objects are those of {sources}, and have their biases.",
            "A portrait may repeat a stereotype that ties an age, a gender or an occupation to an object.",
        ),
        "rai:personalSensitiveInformation": field(
            about.sensitive_information,
            "The photos may show people who can be recognized, and no face is blurred. The photos' metadata, "
            "such as positions and owners, is removed.",
            "The portraits describe invented people.",
        ),
        "rai:dataSocialImpact": field(
            about.social_impact,
            "A model that predicts attention can aid people, and can also be used to steer their attention.",
            "A model that learns from portraits may learn stereotypes of who looks at what.",
        ),
        "rai:hasSyntheticData": has_pairs or bool(contents.rows[PSEUDO_LABELS]),
        "prov:wasDerivedFrom": [
            {"@type": "prov:Entity", "name": credit.title, "license": credit.license}
            | ({"url": credit.homepage} if credit.homepage else {})
            for credit in description.credits
        ],
        "prov:wasGeneratedBy": [
            {
                "@type": "prov:Activity",
                "name": name,
                "description": text,
                "prov:wasAssociatedWith": [{"@type": "prov:SoftwareAgent", "name": each} for each in tools],
            }
            for name, text, tools in _activities(description, contents, sources)
        ],
    }


def _activities(
    description: Description, contents: Contents, sources: str
) -> Iterator[tuple[str, str, list[str]]]:
    ocsod = f"ocsod {description.ocsod}".strip()
    yield (
        "Collection",
        f"Photos and their labels were sampled from {sources} and filtered. A photo and its near duplicates "
        "were put into one split.",
        [ocsod],
    )
    if contents.pairs:
        text = "A vision-language model chose what an observer would look at, and wrote each instruction."
        yield "Annotation", text, [ocsod, *contents.models("writer")]
    if contents.rows[PSEUDO_LABELS]:
        yield "Pseudo-labelling", "A labeller made a mask from the boxes of each photo.", [ocsod]
    if description.quality:
        yield "Quality control", " ".join(description.quality), [ocsod, *contents.models("verifier")]


def _joined(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, map(str.strip, paragraphs)))


def _tables(release: Release) -> Iterator[tuple[str, str, Split]]:
    """Yield the name, the config and the split of each record set. The default config has all modes."""
    for config in (name for name in release.listed if not is_mode(name)):
        for split in release.listed[config]:
            if release.shards(config, split):
                yield f"{'pairs' if config == PAIRS else config}-{split}", config, split


def _distribution(release: Release, tables: Iterable[tuple[str, str, Split]], home: str) -> Iterator[Json]:
    """Croissant's own reader joins the shards of a set only in a local folder or a Git repository."""
    if home:
        # A repository has no checksum. Its branch stands in that place, since the key is required.
        repository = {"@type": "cr:FileObject", "@id": "repository", "name": "repository", "contentUrl": home}
        yield repository | {"encodingFormat": "git+https", "sha256": "main"}
    for name, config, split in tables:
        shards = release.shards(config, split)
        yield {
            "@type": "cr:FileSet",
            "@id": f"{name}-files",
            **({"containedIn": {"@id": "repository"}} if home else {}),
            "encodingFormat": _PARQUET,
            "includes": [f"data/{shard.name}" for shard in shards],
        }
        yield from (_file(shard, f"{home}/resolve/main/" if home else "") for shard in shards)


def _file(shard: Path, base: str) -> Json:
    return {
        "@type": "cr:FileObject",
        "@id": shard.name,
        "name": shard.name,
        "contentUrl": f"{base}data/{shard.name}",
        "contentSize": f"{shard.stat().st_size} B",
        "encodingFormat": _PARQUET,
        "sha256": sha256_of(shard),
    }


def _record_set(release: Release, name: str, config: str, split: Split) -> Json:
    shard, known = release.groups(config, split)[0].shard, columns_of(config)
    fields = [
        _field(name, column, known.get(column.name, ("", ""))[1])
        for column in shard.schema
        if column.name not in shard.withheld
    ]
    return {"@type": "cr:RecordSet", "@id": name, "name": name, "field": fields}


def _field(table: str, column: pa.Field, meaning: str) -> Json:
    kind, depth = column.type, 0
    while pa.types.is_list(kind):
        kind, depth = kind.value_type, depth + 1
    source: Json = {"fileSet": {"@id": f"{table}-files"}, "extract": {"column": column.name}}
    if pa.types.is_struct(kind):
        source["transform"] = {"jsonPath": "bytes"}
    names = {"string": "sc:Text", "bool": "sc:Boolean", "float": "sc:Float", "int32": "sc:Integer"}
    return {
        "@type": "cr:Field",
        "@id": f"{table}/{column.name}",
        "name": column.name,
        "description": meaning,
        "dataType": "sc:ImageObject" if pa.types.is_struct(kind) else names[str(kind)],
        **({"isArray": True, "arrayShape": ",".join(["-1"] * depth)} if depth else {}),
        "source": source,
    }
