"""A release's metadata. The card and `croissant.json` are made from it."""

from typing import Any, Literal

from ocsod.schemas.config.dataset import DatasetConfig
from ocsod.schemas.credits import Credit
from ocsod.schemas.modes import ModeSpec
from ocsod.schemas.records import Record

FORMAT_VERSION = 1
FILE_NAME = "ocsod-release.json"

AUTHORS_SECTIONS = {
    "use_cases": "Use cases",
    "limitations": "Limitations",
    "biases": "Biases",
    "sensitive_information": "Personal and sensitive information",
    "social_impact": "Social impact",
}
"""The keys of `[dataset]` that are sections of the card, and their headings."""


Question = Literal["instruction", "text", "portraits", "ceiling"]


class Figure(Record, frozen=True):
    """One answer of `ocsod evaluate dataset`."""

    question: Question
    key: str
    label: str
    items: int
    """The number of pairs or photos that it was measured on."""
    value: float
    """A share or a gIoU, from 0 to 1."""
    interval: tuple[float, float] | None = None
    headline: bool = False
    """Whether the card and the report show it."""


class Description(Record, frozen=True):
    format: int
    ocsod: str
    """The version that built the release. It is empty if that version did not record itself."""
    dataset: dict[str, Any]
    """The config's `[dataset]` table."""
    credits: tuple[Credit, ...] = ()
    quality: tuple[str, ...] = ()
    """One sentence for each figure on the proof and the audit, in plain text."""
    figures: tuple[Figure, ...] = ()
    """The headline figures of the rows, and those of the audit."""
    why_empty: str = ""
    """Why the release has no pair."""
    modes: tuple[ModeSpec, ...] = ()
    """The modes of its pairs. A name comes twice if curated pairs are in an earlier language."""
    card: str = ""
    """A digest of the card as ocsod wrote it, which shows whether it has been edited since."""
    headings: tuple[str, ...] = ()
    """The headings that ocsod put on the card. Any other section was added by hand."""

    @property
    def languages(self) -> list[str]:
        return sorted({code for mode in self.modes for code in mode.languages}) or ["en"]

    @property
    def about(self) -> DatasetConfig:
        return DatasetConfig.model_validate(self.dataset)
