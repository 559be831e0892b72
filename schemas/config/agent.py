"""OC-SODAgent: its language model, its segmenter and its rounds."""

from pathlib import Path

from pydantic import Field, JsonValue

from ocsod.schemas.config.models import GreedySampling, ModelConfig
from ocsod.schemas.config.section import ConfigPath, Section
from ocsod.schemas.modes import Mode
from ocsod.schemas.records import Split


class AgentModelConfig(ModelConfig):
    name: str = Field("Qwen/Qwen3-VL-8B-Instruct", min_length=1)
    sampling: GreedySampling = GreedySampling()


class AgentEvaluation(Section):
    release: ConfigPath | None = None
    """The release, ReasonSeg folder or Parquet file to score on. The default is the workspace's release."""
    split: Split = "test"
    modes: tuple[Mode, ...] = ()
    """The modes to score; all by default."""
    limit: int | None = Field(None, ge=1)
    """The most photos to score, each with all its pairs."""
    models: tuple[dict[str, JsonValue], ...] = ()
    """The models to compare. Each table overrides keys of agent.model, such as {name = "..."}."""
    masks: tuple[ConfigPath, ...] = ()
    """Folders of other methods' masks, named by pair id. With these and no `models`, the agent is not run."""
    out: ConfigPath = Field(Path("agent-scores"), validate_default=True)
    """The folder for the scores, the gallery, and the replies and masks that a rerun resumes from."""
    save_masks: bool = False
    """Also write the agent's masks as PNG files, named by pair id."""
    retry_failed: bool = False
    """Ask again where every try gave an unusable reply."""


class AgentConfig(Section):
    segmenter: str = Field("facebook/sam2.1-hiera-large", min_length=1)
    """The SAM 2 checkpoint that turns boxes into masks: a name on the Hugging Face Hub, or a folder."""
    rounds: int = Field(3, ge=1, le=20)
    """The most rounds, k: one prediction and k - 1 reflections."""
    prompts: ConfigPath | None = None
    """A folder whose predict.jinja and reflect.jinja replace the built-in ones."""
    attempts: int = Field(3, ge=1)
    """The number of tries for a reply that is cut off, is unparsable, or has no usable box."""
    model: AgentModelConfig = AgentModelConfig()
    """The model that predicts and corrects the boxes."""
    evaluation: AgentEvaluation = AgentEvaluation()
    """The settings of `ocsod evaluate agent` and the `evaluate-agent` deployment."""
