"""The settings for fine-tuning. `[agent]` names the model, its prompts and its picture size."""

from typing import Any, Literal

from pydantic import Field, model_validator

from ocsod.schemas.config.section import Section

_PAPER = {
    "method": "full",
    "learning_rate": 3e-7,
    "batch_size": 2,
    "accumulation": 2,
    "warmup": 0.03,
    "weight_decay": 0,
    "max_grad_norm": 1,
}


class FinetuneConfig(Section):
    preset: Literal["paper"] | None = None
    """Set to "paper" for the OC-SOD paper's settings, wherever this table gives none."""
    method: Literal["lora", "full"] = "lora"
    """`lora` trains a small adapter and merges it in; `full` trains the weights themselves."""
    lora_rank: int = Field(16, ge=1, le=1024)
    """The adapter's rank. Its alpha is twice this."""
    train_vision: bool = False
    """Also train the vision encoder."""
    blur: float = Field(0, ge=0, le=1000)
    """The spread of a coordinate's target on the 0-1000 grid. It helps a model that knows no boxes yet."""
    text_weight: float = Field(1, gt=0, le=1)
    """The loss weight of an answer's words and punctuation. Its coordinates have the weight 1."""
    epochs: float = Field(1, gt=0, le=1000)
    """The number of passes over the train split."""
    steps: int | None = Field(None, ge=1, le=10**8)
    """The number of updates, in place of `epochs`."""
    learning_rate: float = Field(1e-4, gt=0, le=1)
    """The peak learning rate of a cosine schedule."""
    warmup: float = Field(0.03, ge=0, lt=1)
    """The share of the steps over which the learning rate rises."""
    batch_size: int = Field(2, ge=1, le=4096)
    """The number of examples that each GPU holds at once."""
    accumulation: int = Field(8, ge=1, le=4096)
    """The number of batches in one update."""
    weight_decay: float = Field(0, ge=0, le=1)
    """The weight decay of AdamW. At 0 the optimizer is Adam."""
    max_grad_norm: float = Field(1, gt=0)
    """Gradients are clipped to this norm."""
    seed: int = Field(0, ge=0, lt=2**32)
    """The seed for the order, the perturbed boxes and the adapter's first weights."""

    reflections: int = Field(1, ge=0, le=16)
    """The number of reflection examples for each pair, beside its one prediction."""
    finish_share: float = Field(0.5, ge=0, le=1)
    """The share of reflections that show right boxes."""
    contours: Literal["simulated", "segmenter"] = "simulated"
    """Where a reflection's contours come from. `segmenter` runs the agent's SAM 2 on each one."""

    checkpoint_steps: int = Field(200, ge=1)
    """The number of steps between checkpoints. Each checkpoint also measures the validation loss."""
    validation_examples: int = Field(256, ge=0)
    """The most examples that the validation loss is measured on."""
    gradient_checkpointing: bool = True
    """Recompute activations. It is slower, and takes far less GPU memory."""
    workers: int | None = Field(None, ge=0, le=256)
    """The number of processes that prepare each GPU's examples. The default is up to 4, or 0 on a CPU."""

    @model_validator(mode="before")
    @classmethod
    def _under_the_preset(cls, table: Any) -> Any:
        is_paper = isinstance(table, dict) and str(table.get("preset")).lower() == "paper"
        return _PAPER | table if is_paper else table
