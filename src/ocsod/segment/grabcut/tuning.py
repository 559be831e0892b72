"""The method's constants, searched for on DUTS-TR alone. Weights turn evidence into log odds of "object"."""

from typing import NamedTuple


class Tuning(NamedTuple):
    cells: int = 5000
    """How many the box gets in the coarse grid."""
    margin: float = 0.2
    """How far the grid reaches past the box, as a share of the box's size."""
    soft_rounds: int = 2
    """Rounds that pass on each cell's chance, and make no cut. They keep the first cut from going astray."""
    cuts: int = 3

    chroma: float = 1.4
    """How much hue counts beside brightness."""
    noise: float = 1.9
    """The least variance of a Gaussian."""
    outside: float = 8.7
    """What a cell outside the boxes counts for, beside one that is only believed to be background."""
    patches: float = 5.7
    """Along a side of the box, each with a colour histogram of its own."""
    unseen: float = 0.00014
    """What a histogram holds of a colour that it never saw, as a share of its patch."""

    start: float = 2.0
    start_falloff: float = 2.5
    """The first odds: `start` in the box's middle, and this much less at the middle of a side."""
    bias: float = 0.0
    soft_bias: float = -1.4
    size: float = 0.8
    off_centre: float = 0.95
    rim: float = 2.4
    texture: float = 0.27
    colour: float = 0.87
    nearby_colour: float = 0.51
    grain: float = 0.27
    tightness: float = 2.0
    slack: float = 3.0
    """How many times its least gap an object may fall short of the other sides of a loose box."""
    balance: float = 1.7
    """Pulls the object's share of its box towards a half."""
    smoothness: float = 48.0
    contrast: float = 3.4

    band: float = 0.62
    """The blur, in cells, whose reach marks the pixels that the fine cut may change."""
    doubt: float = 0.45
    """It may also change those where the coarse odds are below this, or against the coarse cut."""
    fine_bias: float = 0.37
    fine_draft: float = 1.4
    fine_colour: float = 1.1
    fine_smoothness: float = 3.7
    fine_contrast: float = 0.87
