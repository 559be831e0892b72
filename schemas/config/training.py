"""The settings for training a saliency model on a release's pseudo-labels."""

from typing import Any, Literal

from pydantic import ConfigDict, Field, TypeAdapter, ValidationInfo, field_validator, model_validator

from ocsod.schemas.config.section import ConfigPath, Section

Preset = Literal["frozen", "finetuned", "paper", "fgcut", "gcut", "bndbox"]
LARGEST_SIDE = 2048

_GCUT = {
    "backbone": "resnet50.a1_in1k",
    "side": 352,
    "epochs": 40,
    "batch_size": 16,
    "learning_rate": 2.5e-4,
    "backbone_rate": 1,
    "schedule": "step",
    "weight_decay": 0,
    "max_grad_norm": None,
    "correction": 0,
    "reverse_loss": 1,
    "iou_loss": 0,
}
_PRESETS: dict[str, dict[str, Any]] = {
    "finetuned": {
        "backbone": "vit_base_patch14_reg4_dinov2.lvd142m",
        "side": 448,
        "epochs": 12,
        "batch_size": 16,
        "learning_rate": 1e-3,
        "backbone_rate": 0.01,
        "zoom": 1.5,
        "correction": 0,
        "confidence_power": 4,
    },
    "paper": _GCUT | {"smoothness_loss": 1, "background_loss": 1},
    "fgcut": _GCUT | {"smoothness_loss": 1},
    "gcut": _GCUT,
    "bndbox": _GCUT | {"target": "boxes"},
}


class Recipe(Section):
    """The settings that decide what a run learns."""

    model_config = ConfigDict(allow_inf_nan=False)

    preset: Preset = "frozen"
    """The preset that fills in the keys left out: frozen, finetuned, paper, fgcut, gcut or bndbox."""
    backbone: str = Field("vit_small_patch14_reg4_dinov2.lvd142m", min_length=1)
    """A ViT or a convolutional network, by its name in timm, or a folder such as "./resnet50"."""
    side: int = Field(336, ge=32, le=LARGEST_SIDE)
    """Photos are squeezed to a square of this side: a multiple of the backbone's patch or stride."""
    epochs: float | None = Field(None, gt=0, le=10_000)
    """The number of passes over the train split. The default is 8 within 300 to 4,000 steps, or else 1."""
    steps: int | None = Field(None, ge=1, le=10**8)
    """The number of updates, in place of `epochs`."""
    batch_size: int = Field(8, ge=1, le=4096)
    """The number of photos in one update, over all processes together."""
    learning_rate: float = Field(2e-3, gt=0, le=1)
    """The decoder's peak learning rate."""
    backbone_rate: float = Field(0, ge=0, le=1)
    """The backbone's learning rate, as a share of the decoder's. At 0 it is frozen."""
    schedule: Literal["linear", "step"] = "linear"
    """`linear` warms up and then falls to 0; `step` lowers the rate by a tenth after every 20 epochs."""
    weight_decay: float = Field(0.05, ge=0, le=1)
    """The weight decay of AdamW. At 0 the optimizer is Adam."""
    max_grad_norm: float | None = Field(1, gt=0)
    """The norm that gradients are clipped to."""
    zoom: float = Field(1, ge=1, le=4)
    """Photos are moved, and enlarged or shrunk by up to this factor. Half are mirrored in any case."""
    target: Literal["mask", "boxes"] = "mask"
    """What the model learns to predict: the pseudo-label, or the filled boxes."""
    correction: float = Field(0.6, ge=0, lt=1)
    """Late in the run, the model's own map within the boxes replaces this share of the target."""
    confidence_power: float = Field(0, ge=0, le=20)
    """Each photo's loss is weighted by its label's confidence to this power."""
    reverse_loss: float = Field(0, ge=0)
    """The weight of the reverse cross-entropy. The cross-entropy itself has the weight 1."""
    iou_loss: float = Field(1, ge=0)
    """The weight of the soft IoU loss."""
    smoothness_loss: float = Field(0, ge=0)
    """The weight of the loss on edges in the map where the photo has none."""
    background_loss: float = Field(0, ge=0)
    """The weight of the loss on saliency outside the boxes."""
    seed: int = Field(0, ge=0, lt=2**32)
    """The seed for the decoder's first weights, the order of the photos and their augmentation."""

    @field_validator("backbone")
    @classmethod
    def _folder_made_absolute(cls, name: str, info: ValidationInfo) -> str:
        return (
            str(TypeAdapter(ConfigPath).validate_python(name, context=info.context)) if "/" in name else name
        )

    @model_validator(mode="before")
    @classmethod
    def _over_the_preset(cls, table: Any) -> Any:
        return (
            _PRESETS.get(str(table.get("preset")).lower(), {}) | table if isinstance(table, dict) else table
        )


class SaliencyConfig(Recipe):
    after_build: bool = False
    """Train at the end of each build, unless a model is already trained on these labels and settings."""
    out: ConfigPath | None = None
    """The run's folder; by default one under the workspace's `models/`, named by labels and settings."""
    workers: int | None = Field(None, ge=0, le=256)
    """The number of processes that decode photos. The default is 1 on a CPU, and up to 8 for each GPU."""
    save_seconds: float = Field(120, ge=0)
    """The seconds between saves of the state to resume from, the curves and the samples."""

    @property
    def recipe(self) -> Recipe:
        return Recipe.model_validate(self.model_dump(include=set(Recipe.model_fields)))
