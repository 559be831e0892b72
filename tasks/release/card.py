"""The README of a release: the list of its shards for `datasets`, and its facts for people."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import jinja2
import yaml

from ocsod.core.tables import escaped, markdown_table
from ocsod.schemas.credits import Credit
from ocsod.schemas.modes import MODES
from ocsod.schemas.records import Split
from ocsod.schemas.release import (
    FORMAT_VERSION,
    NO_PAIRS,
    PAIR_COLUMNS,
    PAIRS,
    PSEUDO_LABEL_COLUMNS,
    PSEUDO_LABELS,
)
from ocsod.schemas.summary import Summary
from ocsod.tasks.report import findings

ShardListing = Mapping[str, Mapping[Split, Sequence[str]]]
"""The shards of each config and split."""


def render_card(files: ShardListing, summary: Summary, credits: Sequence[Credit]) -> str:
    modes = [splits for name, splits in files.items() if name != PSEUDO_LABELS]
    union = {split: [path for splits in modes for path in splits.get(split, ())] for split in get_args(Split)}
    default = _config(PAIRS, union if modes else {"train": [NO_PAIRS]}) | {"default": True}
    others = [_config(name, splits) for name, splits in files.items()]
    header = {
        "pretty_name": "Observer-centric saliency",
        "license": "other",
        "language": ["en"],
        "task_categories": ["image-segmentation"],
        "ocsod_format": FORMAT_VERSION,
        # `datasets` opens the first config's files whichever one is asked for.
        "configs": [default, *others] if modes else [*others, default],
    }
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"text": escaped, "table": markdown_table}
    body = environment.get_template("card.md.jinja").render(
        summary=summary,
        credits=credits,
        configs=list(files),
        findings=findings,
        modes=MODES,
        pair_columns=PAIR_COLUMNS,
        pseudo_label_columns=PSEUDO_LABEL_COLUMNS,
    )
    return f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n\n{body}"


def _config(name: str, splits: Mapping[Split, Sequence[str]]) -> dict[str, Any]:
    data_files = [{"split": split, "path": list(paths)} for split, paths in splits.items() if paths]
    return {"config_name": name, "data_files": data_files}
