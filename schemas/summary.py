"""The figures of one build, which the terminal, Prefect, the card and the report all show."""

from math import sqrt
from statistics import NormalDist
from typing import Literal

from msgspec import field

from ocsod.schemas.modes import Mode
from ocsod.schemas.records import Level, Record, Split, Stage, State, Status
from ocsod.schemas.review import Agreement

_Z = NormalDist().inv_cdf(0.975)


class Rate(Record, frozen=True):
    hits: int
    total: int

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% score interval."""
        if not self.total:
            return 0, 1
        centre = self.hits + _Z**2 / 2
        half = _Z * sqrt(self.hits * (self.total - self.hits) / self.total + _Z**2 / 4)
        return max(0, (centre - half) / (self.total + _Z**2)), min(1, (centre + half) / (self.total + _Z**2))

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


class Proof(Record, frozen=True):
    """How the verifier did on pairs that are known to be wrong."""

    verifier: str
    wrong_object: Rate
    stand_ins: int
    """How many of those plants outline a patch of background, for want of a second object."""
    ambiguous: Rate
    passed: Rate
    """The real pairs that it called valid."""
    fault: Literal["too_few_plants", "misses_plants", "rejects_nearly_everything", "compact_prompts"] | None

    def __str__(self) -> str:
        waits = "so what it calls valid waits for review"
        match self.fault:
            case None:
                return f"proven: it caught {self.wrong_object} of the wrong-object plants"
            case "too_few_plants":
                return (
                    f"unproven: {self.wrong_object.total} wrong-object plants are too few to test it, {waits}"
                )
            case "misses_plants":
                return f"unproven: it caught only {self.wrong_object} of the wrong-object plants, {waits}"
            case "compact_prompts":
                return f"unproven: the compact prompts check no uniqueness, safety or mask, {waits}"
            case "rejects_nearly_everything":
                return f"unproven: it passed only {self.passed} of the pairs, so all of them wait for review"


class Audit(Record, frozen=True):
    """What reviewers made of one mode's random sample. A pair is right if it was accepted unchanged."""

    precision: Rate
    """Right, of the reviewed pairs that the verifier passed."""
    false_rejections: Rate
    """Right, of the reviewed pairs that the verifier rejected."""
    drawn: int

    @property
    def reviewed(self) -> int:
        return self.precision.total + self.false_rejections.total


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
    """None if nothing was verified."""
    audits: dict[Mode, Audit] = field(default_factory=dict)
    queued: int = 0
    """Pairs that are due for review."""
    pseudo_label_iou: float | None = None
    """The mean over the pseudo-labels whose true mask is known."""
    withheld: str = ""
    """Why the release was left as it was; empty if it was published."""

    def count(self, level: Level, state: State | None = None) -> int:
        return sum(row.count for row in self.funnel if row.level == level and state in (None, row.state))

    @property
    def released(self) -> int:
        return sum(row.count for row in self.rows)
