"""The settings for making masks from boxes."""

from typing import Literal

from pydantic import Field

from ocsod.schemas.config.section import Section

Method = Literal["grabcut", "opencv", "sam2"]
SAM2_MODEL = "facebook/sam2.1-hiera-tiny"


class PseudoLabelConfig(Section):
    enabled: bool = True
    """Whether the release gets a `pseudo_labels` config."""
    method: Method = "grabcut"
    """`grabcut` is fast. `sam2` is the most accurate, and needs the sam2 extra. `opencv` is the baseline."""
    workers: int | None = Field(None, ge=1)
    """How many photos are labelled at once. The default is one for each core."""
    sam2_model: str = SAM2_MODEL
    """The SAM 2 checkpoint: a name on the Hugging Face Hub, or a folder."""
