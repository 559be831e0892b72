"""The one model that validates the TOML file, the flags and Prefect's parameters."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from ocsod.schemas.config.agent import AgentConfig
from ocsod.schemas.config.dataset import DatasetConfig
from ocsod.schemas.config.finetuning import FinetuneConfig
from ocsod.schemas.config.models import AnnotationConfig, ProofConfig, VerifierConfig, WriterConfig
from ocsod.schemas.config.observers import LanguageConfig, Modes, mode_spec
from ocsod.schemas.config.pseudolabels import PseudoLabelConfig
from ocsod.schemas.config.review import ReviewConfig
from ocsod.schemas.config.section import ConfigPath, Section
from ocsod.schemas.config.sources import FilterConfig, SourceConfig, SplitConfig
from ocsod.schemas.config.training import SaliencyConfig
from ocsod.schemas.modes import MODES, Mode, ModeSpec, in_order


class PrefectConfig(Section):
    api_url: str | None = None
    """A Prefect server to join. PREFECT_API_URL and the active profile work too."""
    port: int = Field(4200, ge=1, le=65535)
    """The port of the server that `ocsod serve` starts when it has none to join."""
    sync_reviews: str | None = None
    """A cron schedule for the `sync-reviews` deployment, such as "*/15 * * * *"."""


class RayConfig(Section):
    address: str | None = Field(None, pattern=r"^[\w.-]+:\d{1,5}$")
    """HOST:PORT of the head of a Ray cluster that this machine is a node of."""
    batch: int = Field(256, ge=1)
    """The photos in one labelling task. A task takes 0.3 s to start, and with `sam2` it loads the model."""


class BuildConfig(Section):
    workspace: ConfigPath = Field(Path("workspace"), validate_default=True)
    """The folder for replies, decisions and the release."""
    seed: int = 0
    """The seed for sampling photos, targets, modes, splits, planted errors and the audit."""
    limit: int | None = Field(None, ge=1)
    """The most photos to take from each source."""
    until: Literal["generate"] | None = None
    """Set to "generate" to stop before the verifier is needed."""
    max_tokens: int | None = Field(None, ge=0)
    """The most tokens that one run pays for, with its proof. It then publishes the finished photos."""
    include_unreviewed: bool = False
    """Also release the pairs that await review, marked `unreviewed`."""
    retry_failed: bool = False
    """Ask again where every try gave an unusable reply."""
    pseudo_labels_only: bool = False
    """Only make masks from boxes, with no language model."""
    replace: bool = False
    """Publish even if the release would lose over a tenth of its rows, or any curated row."""
    drop_curated: bool = False
    """Do what replace does, but only if some of the lost rows are curated."""

    dataset: DatasetConfig = DatasetConfig()
    """What the card and `croissant.json` say of the dataset."""
    sources: tuple[SourceConfig, ...] = ()
    """One table for each source."""
    filter: FilterConfig = FilterConfig()
    splits: SplitConfig = SplitConfig()
    writer: WriterConfig = WriterConfig()
    """The model that categorizes scenes and writes portraits and intents."""
    verifier: VerifierConfig = VerifierConfig()
    """The model that judges pairs."""
    annotation: AnnotationConfig = AnnotationConfig()
    modes: Modes = Field(default_factory=dict)
    """One table for each mode that you add or change, such as `[modes.robot]` or `[modes.intent]`."""
    language: LanguageConfig = LanguageConfig()
    """The language of the observers' texts. At the top level, `language = "de"` stands for this table."""
    proof: ProofConfig = ProofConfig()
    """The test that the blind reader and the verifier must pass before their checks count."""
    pseudo_labels: PseudoLabelConfig = PseudoLabelConfig()
    review: ReviewConfig = ReviewConfig()
    saliency: SaliencyConfig = SaliencyConfig()
    """The settings of `ocsod train saliency`. The defaults shown are those of the preset `frozen`."""
    agent: AgentConfig = AgentConfig()
    """The settings of `ocsod agent` and `ocsod evaluate agent`."""
    finetune: FinetuneConfig = FinetuneConfig()
    """The settings of `ocsod train agent`."""
    prefect: PrefectConfig = PrefectConfig()
    ray: RayConfig = RayConfig()
    """A cluster for pseudo-labels and shards. It needs the ray extra."""

    @property
    def mode_weights(self) -> dict[Mode, float]:
        """The modes that this build makes pairs in."""
        weights = dict.fromkeys(MODES, 1.0) | {name: mode.weight for name, mode in self.modes.items()}
        return {name: weights[name] for name in in_order(weights) if weights[name]}

    def mode(self, name: Mode) -> ModeSpec:
        return mode_spec(name, self.modes, self.language)
