"""The method's constants. They were tuned on DUTS-TR alone."""

from typing import NamedTuple


class Tuning(NamedTuple):
    """A weight turns one kind of evidence into the log odds that a cell belongs to the object."""

    cells: int = 5000
    """The number of cells that the box gets in the coarse grid."""
    margin: float = 0.2
    """How far the grid reaches past the box, as a share of the box's size."""
    soft_rounds: int = 2
    """The rounds that refit the models to probabilities, before any cut. They give the cuts a good start."""
    cuts: int = 3

    chroma: float = 1.4
    """The weight of hue, relative to brightness."""
    noise: float = 1.9
    """The least variance of a Gaussian."""
    outside: float = 8.7
    """The weight of a cell outside the boxes, relative to a cell that is only probably background."""
    patches: float = 5.7
    """The number of patches along a side of the box. Each patch has its own colour histogram."""
    unseen: float = 0.00014
    """The count that a histogram gives to a colour that it never saw, as a share of its patch."""

    start: float = 2.0
    start_falloff: float = 2.5
    """The first odds are `start` in the middle of the box, and this much less at the middle of a side."""
    bias: float = 0.0
    soft_bias: float = -1.4
    size: float = 0.8
    off_centre: float = 0.95
    border: float = 2.4
    gradient: float = 0.27
    colour: float = 0.87
    nearby_colour: float = 0.51
    texture_histogram: float = 0.27
    tightness: float = 2.0
    slack: float = 3.0
    """In a loose box, an object may fall short of each side by this many times its smallest gap."""
    balance: float = 1.7
    """The weight of the prior that the object fills half of its box."""
    smoothness: float = 48.0
    contrast: float = 3.4

    band: float = 0.62
    """The coarse mask is blurred by this many cells. The fine cut may change what the blur reaches."""
    weak_odds: float = 0.45
    """The fine cut may also change a pixel whose odds support the coarse cut by less than this."""
    fine_bias: float = 0.37
    fine_coarse: float = 1.4
    fine_colour: float = 1.1
    fine_smoothness: float = 3.7
    fine_contrast: float = 0.87
