"""The figures of one build, which the terminal, Prefect, the card and the report all show."""

from collections.abc import Iterable
from math import sqrt
from statistics import NormalDist
from typing import Literal

from msgspec import field

from ocsod.schemas.modes import Mode, mode_title
from ocsod.schemas.records import Level, Pair, Record, Split, Stage, State, Status
from ocsod.schemas.release import PAIRS
from ocsod.schemas.review import Agreement

_Z = NormalDist().inv_cdf(0.975)


class Rate(Record, frozen=True):
    hits: int
    total: int
    design_effect: float = 1
    """If the items are alike in groups, this many of them tell as much as one independent item."""

    @classmethod
    def pooled(cls, rates: Iterable["Rate"]) -> "Rate":
        listed = list(rates)
        return cls(sum(rate.hits for rate in listed), sum(rate.total for rate in listed))

    def is_below(self, share: float) -> bool:
        return self.hits < share * self.total

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% score interval."""
        if not self.total:
            return 0, 1
        hits, total = self.hits / self.design_effect, self.total / self.design_effect
        centre = hits + _Z**2 / 2
        half = _Z * sqrt(hits * (total - hits) / total + _Z**2 / 4)
        return max(0, (centre - half) / (total + _Z**2)), min(1, (centre + half) / (total + _Z**2))

    def __str__(self) -> str:
        if not self.total:
            return "not measured"
        low, high = self.interval
        return (
            f"{self.hits / self.total:.1%} ({self.hits:,} of {self.total:,}; 95% CI {low:.1%} to {high:.1%})"
        )


class Usage(Record, frozen=True):
    """One prompt's cost. Tokens are those of all the replies that the build rests on, stored or new."""

    calls: int
    """Made in this run."""
    replies: int
    prompt_tokens: int
    completion_tokens: int
    paid_tokens: int = 0
    """The tokens of this run's calls, with those of its unusable replies."""

    def reused(self) -> "Usage":
        """Return the usage of a later run that takes the same replies from the store."""
        return Usage(0, self.replies, self.prompt_tokens, self.completion_tokens)


PlantKind = Literal[
    "wrong_object", "background", "look_alike", "damaged", "moved_photo", "unsafe", "stereotype", "gives_away"
]
TEXT_PLANTS: tuple[PlantKind, ...] = "unsafe", "stereotype", "gives_away"
"""The text of these planted errors is wrong. In all other kinds, only the picture is."""

ProofFault = Literal[
    "too_few_plants", "misses_plants", "rejects_nearly_everything", "compact_prompts", "out_of_tokens"
]

ONE_MODEL = "The writer and the verifier are one model, so they may share their mistakes."
NEVER_THINKS = (
    "The verifier is named as a Thinking model, but its replies hold no thinking. Start its vLLM server with "
    "--reasoning-parser, or the reply's grammar leaves it no room to think."
)


class Catches(Record, frozen=True):
    """How many planted errors of one kind, from one source, a model caught. Failed calls are left out."""

    source: str
    kind: PlantKind
    caught: Rate


class ModelProof(Record, frozen=True):
    """How the reader or the verifier did on pairs that are known to be wrong."""

    model: str
    catches: tuple[Catches, ...]
    passed: Rate
    """The good pairs that it passed."""
    fault: ProofFault | None
    """Why the model is proven for no source."""
    sources: tuple[str, ...] = ()
    """The sources that it is proven for."""

    def caught(self, *kinds: PlantKind) -> Rate:
        """Return the catch rate over these kinds, or over all if none is given."""
        return Rate.pooled(each.caught for each in self.catches if not kinds or each.kind in kinds)

    def covers(self, pair: Pair) -> bool:
        """Return whether the model's word on this pair counts."""
        return pair.target.origin.source in self.sources and (
            not pair.text or any(each.caught.total for each in self.catches if each.kind in TEXT_PLANTS)
        )


class Proof(Record, frozen=True):
    reader: ModelProof | None
    """It is None if nothing was read blind."""
    verifier: ModelProof | None
    """It is None if no pair needed the verifier."""
    verifier_never_thinks: bool = False
    """Whether the verifier has Thinking in its name, and yet no reply of it holds any thinking."""


AuditGroup = Literal["found_blind", "passed", "rejected"]
"""The blind reader alone accepted the pair, or the verifier passed it, or the verifier rejected it."""


class Audit(Record, frozen=True):
    """What reviewers made of the random sample of one group of pairs."""

    mode: Mode
    group: AuditGroup
    right: Rate
    """The share of the reviewed pairs that was accepted unchanged."""
    sampled: int
    failed: bool
    """Whether the group is shown to be under `review.min_precision`."""

    @property
    def title(self) -> str:
        figure = {
            "found_blind": "precision of the pairs found blind",
            "passed": "precision of the pairs that the verifier passed",
            "rejected": "false rejections by the verifier",
        }
        return f"{mode_title(self.mode)}, {figure[self.group]}"


class FunnelRow(Record, frozen=True):
    level: Level
    state: State
    stage: Stage
    reason: str
    count: int


class ReleasedRows(Record, frozen=True):
    mode: Mode
    split: Split
    source: str
    status: Status
    count: int


class Changes(Record, frozen=True):
    """How many rows of one config differ from those of the release before."""

    config: str
    added: int = 0
    changed: int = 0
    removed: int = 0

    def __str__(self) -> str:
        name = "Pairs" if self.config == PAIRS else f"Rows of {self.config}"
        return f"{name}: {self.added:,} added, {self.changed:,} changed, {self.removed:,} removed."


class Summary(Record, frozen=True):
    """What one build did: its funnel, its released rows, its cost and its quality."""

    agreement: Agreement
    funnel: tuple[FunnelRow, ...] = ()
    rows: tuple[ReleasedRows, ...] = ()
    photos: int = 0
    """Those with a released pair."""
    writer: str = ""
    usage: dict[str, Usage] = field(default_factory=dict)
    proof: Proof | None = None
    """It is None if the build checked no pair."""
    audit: tuple[Audit, ...] = ()
    queued: int = 0
    """Pairs that are due for review."""
    pseudo_label_iou: float | None = None
    """The mean over the pseudo-labels whose true mask is known."""
    changes: tuple[Changes, ...] | None = None
    """What this build did to the release. Only the summary that a build returns has it."""
    withheld: str = ""
    """Why the release was left as it was; empty if it was published."""

    def count(self, level: Level, state: State | None = None) -> int:
        return sum(row.count for row in self.funnel if row.level == level and state in (None, row.state))

    @property
    def released(self) -> int:
        return sum(row.count for row in self.rows)
