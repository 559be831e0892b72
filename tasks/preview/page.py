"""The preview's page. It is for the person who builds, so it quotes the models in full."""

import base64
import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from ocsod.core.pages import write_page
from ocsod.core.tables import Table
from ocsod.core.text import spaced
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Mask
from ocsod.schemas.hashing import digest
from ocsod.schemas.records import Annotation, Outcome, Pair, State
from ocsod.tasks.annotation.estimate import Estimate
from ocsod.tasks.preview.trial import Exchange, Trial
from ocsod.tasks.release.snapshot import unproven_outcomes
from ocsod.tasks.report import cost
from ocsod.tasks.report.explanation import opinions
from ocsod.tasks.report.pictures import overlay

_IF_PROVEN: dict[str, State] = {
    "found_blind": "accepted",
    "valid": "accepted",
    "uncertain": "awaiting_review",
    "written": "awaiting_verification",
}
"""What a build with proven models makes of a pair. It rejects a pair with any other reason."""
_WORDS: dict[State, str] = {
    "accepted": "would be kept",
    "awaiting_review": "would go to review",
    "awaiting_verification": "is not verified yet",
    "rejected": "rejected",
    "failed": "failed",
}
_NOT_ASKED = "over_budget", "not_salient", "no_mode"
"""No model saw a target with one of these reasons."""


class LikelyOutcome(NamedTuple):
    state: State
    reason: str

    def __str__(self) -> str:
        return f"{_WORDS[self.state]}: {spaced(self.reason)}"


@dataclass(frozen=True)
class Column:
    """One config's side of the page."""

    name: str
    trial: Trial
    whole_build: Estimate
    settings: Sequence[str]
    """Its own value of each setting on which the compared configs differ."""

    @property
    def outcomes(self) -> Table:
        """Count the pairs by how they end, and the targets that a model declined or failed on."""
        counts = Counter(
            (each.level, *_likely_outcome(each))
            for annotation in self.trial.annotations
            for each in unproven_outcomes(annotation)
            if each.level == "pair" or (each in annotation.losses and each.reason not in _NOT_ASKED)
        )
        order = sorted(counts, key=lambda key: (key[0], list(_WORDS).index(key[1]), -counts[key]))
        rows: list[tuple[str | int, ...]] = [(key[0], _WORDS[key[1]], key[2], counts[key]) for key in order]
        return Table("If the models are proven", ("item", "outcome", "reason", "count"), rows)

    @property
    def cost_sentence(self) -> str:
        usage, meter = self.trial.meter.usage().values(), self.trial.meter
        calls, tokens = sum(each.calls for each in usage), sum(each.paid_tokens for each in usage)
        return (
            f"The preview made {calls:,} calls, for {tokens:,} tokens and {meter.busy_seconds:.1f} s of the "
            f"models' time. A build of this config uses its {sum(each.replies for each in usage):,} replies."
        )


class _TargetView(NamedTuple):
    exchanges: list[Exchange]
    pairs: list[tuple[Pair, LikelyOutcome]]


class _PhotoView(NamedTuple):
    """One config's results for one photo."""

    whole: list[Exchange]
    """The calls about the whole photo."""
    targets: list[_TargetView]
    lost: list[tuple[Outcome, LikelyOutcome]]
    not_asked: list[Outcome]


class _SentPictures(dict[str, tuple[str, int, int]]):
    """The data URL, width and height of each JPEG that a model got. The page holds each one once."""

    def add(self, jpeg: bytes) -> tuple[str, int, int]:
        """Return the picture's id in the page, and its size."""
        name, size = f"picture-{digest(jpeg)}", Image.open(BytesIO(jpeg)).size
        self[name] = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}", *size
        return name, *size


def write_preview(path: Path, columns: Sequence[Column], filtered: Sequence[Outcome], photos: int) -> None:
    """`filtered` has what was lost before any model saw it. The whole build has about `photos` photos."""
    annotations = zip(*(column.trial.annotations for column in columns), strict=True)
    rows = [
        (each[0].scene, [_view(own, column.trial) for own, column in zip(each, columns, strict=True)])
        for each in annotations
    ]
    write_page(
        Path(__file__).with_name("preview.html.jinja"),
        path,
        {"opinions": opinions, "overlay": overlay, "as_text": _as_text},
        columns=columns,
        rows=rows,
        filtered=filtered,
        photos=photos,
        pictures=_SentPictures(),
        cost=cost,
    )


def _view(annotation: Annotation, trial: Trial) -> _PhotoView:
    exchanges = trial.exchanges[annotation.scene.photo.id]
    outcomes = {each.id: each for each in unproven_outcomes(annotation)}
    targets: defaultdict[Mask, _TargetView] = defaultdict(lambda: _TargetView([], []))
    for pair in annotation.pairs:
        targets[pair.target.mask].pairs.append((pair, _likely_outcome(outcomes[pair.id])))
    for exchange in exchanges:
        if exchange.outlined:
            targets[exchange.outlined].exchanges.append(exchange)
    lost = [each for each in annotation.losses if outcomes[each.id] == each]
    return _PhotoView(
        [each for each in exchanges if not each.outlined],
        list(targets.values()),
        [(each, _likely_outcome(each)) for each in lost if each.reason not in _NOT_ASKED],
        [each for each in lost if each.reason in _NOT_ASKED],
    )


def _likely_outcome(outcome: Outcome) -> LikelyOutcome:
    is_checked = outcome.state == "awaiting_verification"
    return LikelyOutcome(
        _IF_PROVEN.get(outcome.reason, "rejected") if is_checked else outcome.state, outcome.reason
    )


def _as_text(exchange: Exchange) -> str:
    if isinstance(reply := exchange.reply, ItemError):
        return f"The call failed as {reply.reason}: {reply.detail}"
    return json.dumps(reply.model_dump(mode="json", by_alias=True), indent=1, ensure_ascii=False)
