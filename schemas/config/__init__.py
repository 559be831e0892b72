"""The one model that validates the TOML file, the flags and Prefect's parameters."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from ocsod.schemas.config.agent import AgentConfig
from ocsod.schemas.config.finetuning import FinetuneConfig
from ocsod.schemas.config.models import AnnotationConfig, ProofConfig, VerifierConfig, WriterConfig
from ocsod.schemas.config.orchestration import PrefectConfig, RayConfig
from ocsod.schemas.config.pseudolabels import PseudoLabelConfig
from ocsod.schemas.config.review import ReviewConfig
from ocsod.schemas.config.section import ConfigPath, Section
from ocsod.schemas.config.sources import FilterConfig, SourceConfig, SplitConfig
from ocsod.schemas.config.training import SaliencyConfig


class BuildConfig(Section):
    workspace: ConfigPath = Field(Path("workspace"), validate_default=True)
    """The folder for replies, decisions and the release."""
    seed: int = 0
    """Of every draw: photos, targets, modes, splits, plants and the audit."""
    limit: int | None = Field(None, ge=1)
    """The most photos to take from each source."""
    until: Literal["generate"] | None = None
    """Set to "generate" to stop before the verifier is needed."""
    include_unreviewed: bool = False
    """Also release the pairs that await review, marked `unreviewed`."""
    retry_failed: bool = False
    """Ask again where every try gave an unusable reply."""
    pseudo_labels_only: bool = False
    """Only make masks from boxes, with no language model."""
    drop_curated: bool = False
    """Publish even if the release would lose curated rows."""

    sources: tuple[SourceConfig, ...] = ()
    """One table for each source."""
    filter: FilterConfig = FilterConfig()
    splits: SplitConfig = SplitConfig()
    writer: WriterConfig = WriterConfig()
    """The model that categorizes scenes and writes portraits and intents."""
    verifier: VerifierConfig = VerifierConfig()
    """The model that judges pairs."""
    annotation: AnnotationConfig = AnnotationConfig()
    proof: ProofConfig = ProofConfig()
    """The test that the verifier must pass before its verdicts count."""
    pseudo_labels: PseudoLabelConfig = PseudoLabelConfig()
    review: ReviewConfig = ReviewConfig()
    saliency: SaliencyConfig = SaliencyConfig()
    """For `ocsod train saliency`. The defaults shown are those of the preset `frozen`."""
    agent: AgentConfig = AgentConfig()
    """For `ocsod agent` and `ocsod evaluate agent`."""
    finetune: FinetuneConfig = FinetuneConfig()
    """For `ocsod train agent`."""
    prefect: PrefectConfig = PrefectConfig()
    ray: RayConfig = RayConfig()
    """A cluster for pseudo-labels and shards. It needs the ray extra."""
