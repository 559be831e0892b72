"""OC-SODAgent: its language model, its segmenter and its rounds."""

from pydantic import Field

from schemas.config.models import ModelConfig, Sampling
from schemas.config.section import ConfigPath, Section


class GreedySampling(Sampling):
    """A box has one right place, and a presence penalty would push a digit away from it."""

    temperature: float = Field(0, ge=0)


class AgentModelConfig(ModelConfig):
    name: str = Field("Qwen/Qwen3-VL-8B-Instruct", min_length=1)
    sampling: GreedySampling = GreedySampling()


class AgentConfig(Section):
    segmenter: str = Field("facebook/sam2-hiera-large", min_length=1)
    """The SAM 2 checkpoint that turns boxes into masks: a name on the Hugging Face Hub, or a folder."""
    rounds: int = Field(3, ge=1, le=20)
    """The most rounds, k: one prediction and k - 1 reflections."""
    prompts: ConfigPath | None = None
    """A folder whose predict.jinja and reflect.jinja replace the built-in ones."""
    attempts: int = Field(3, ge=1)
    """Tries for a reply that is cut off, unparsable, or has no usable box."""
    model: AgentModelConfig = AgentModelConfig()
    """The model that draws and corrects the boxes."""
