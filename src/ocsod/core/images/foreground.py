"""Which pixels of a mask are the object.

One file cannot tell: 255 is the object in a binary mask, and the void border in a map of class ids. So the
rule is chosen once for a folder, from what its masks hold, and a folder that fits no rule is refused.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ocsod.schemas.geometry import Bitmap, Pixels

VOID = 255
"""Maps of class ids mark with this the pixels that belong to no class."""

_NOISE = 16
"""Compression and resizing move a level by up to this much."""
_FEW_LEVELS = 32
"""A mask with more levels has soft edges or noise, unless it numbers that many objects."""
_FIRST_ID = 20
"""A grey this dark is a number, since nobody could see it. The grades of a graded truth start higher."""
_NEIGHBOURS = np.ones((3, 3), np.uint8)


class MaskSurvey(NamedTuple):
    """What one mask shows of its folder's convention."""

    tones: frozenset[int]
    """The levels that fill areas, as opposed to those of soft edges and noise."""
    soft: bool
    """Whether it has other levels too."""
    coloured: bool
    marked_border: bool
    """Whether most of the image's border is brighter than its lowest tone."""

    @property
    def plain(self) -> bool:
        """Whether it has at most one dark tone and one bright tone, so that a threshold reads it."""
        dark = {tone for tone in self.tones if tone <= 128}
        bright = self.tones - dark
        return not self.coloured and len(bright) <= 1 and (dark <= {0} or len(dark) == len(bright) == 1)

    @property
    def soft_and_bright(self) -> bool:
        return self.soft and not self.coloured and max(self.tones) > 128


@dataclass(frozen=True)
class MaskImage:
    """A decoded mask, before any rule is applied."""

    levels: Pixels
    """The greys or the ids. For colours on black, this is the brightest channel."""
    lossy: bool = False
    colours: Pixels | None = None
    """The RGB pixels, if any of them is not grey."""
    numbers: NDArray[Any] | None = None
    """The palette's indexes or the stored numbers, where `levels` does not hold them."""
    on_black: bool = False
    """Whether this has colours, and a black background."""

    @cached_property
    def survey(self) -> MaskSurvey:
        levels = self.levels
        present = np.flatnonzero(cv2.calcHist([levels], [0], None, [256], [0, 256])).tolist()
        low, peak = present[0], present[-1]
        noisy = self.lossy or (len(present) > _FEW_LEVELS and present[-2] >= peak - _NOISE)
        margin = _NOISE if noisy and peak > 4 * _NOISE else 0
        tones = set(present)
        # One middle level is a class or a trimap's band, however thin it is.
        if len(present) > 3 or (len(present) == 3 and present[1] >= peak - _NOISE):
            between = (levels > low + margin) & (levels < peak - margin)
            flat = levels[between & (cv2.morphologyEx(levels, cv2.MORPH_GRADIENT, _NEIGHBOURS) == 0)]
            # A soft edge passes through the middle greys, and a thin object with a small id does not.
            if 2 * len(flat) <= np.count_nonzero(between) and present[-2] > 4 * _NOISE:
                tones = {low, peak}
            elif margin and (self.lossy or len(np.unique(flat)) <= _FEW_LEVELS):
                tones = {low, peak, *np.unique(flat).tolist()}
        border = np.concatenate([levels[0], levels[-1], levels[:, 0], levels[:, -1]])
        marked = bool(np.mean(border > np.mean(sorted(tones)[:2])) > 2 / 3)
        return MaskSurvey(frozenset(tones), self.lossy or len(tones) < len(present), self.on_black, marked)

    def foreground(self, rule: str, threshold: int = 127) -> Bitmap:
        """Apply a rule other than `auto`. What is above `threshold` is bright."""
        if rule in ("bright", "dark"):
            greys = self.levels
            if self.colours is not None and (rule == "dark" or not self.on_black):
                greys = np.asarray(cv2.cvtColor(self.colours, cv2.COLOR_RGB2GRAY))
            peak = int(greys.max())
            bright = greys > (peak // 2 if peak == 1 or (self.on_black and rule == "bright") else threshold)
            return bright if rule == "bright" else ~bright
        if rule in ("classes", "nonzero"):
            darkest = min(self.survey.tones - {0}, default=0)
            has_fringe = self.lossy or (self.on_black and self.survey.soft)
            marked = self.levels > (darkest // 2 if has_fringe else 0)
            return marked & (self.levels != VOID) if rule == "classes" and not self.on_black else marked
        return self._having(rule.split(","))

    def values(self) -> list[str]:
        """Name the values as the setting takes them."""
        if self.numbers is not None:
            return list(map(str, np.unique(self.numbers).tolist()))
        if self.colours is not None:
            return [f"#{colour:06x}" for colour in np.unique(self._packed_colours()).tolist()]
        return list(map(str, sorted(self.survey.tones)))

    def _having(self, values: Sequence[str]) -> Bitmap:
        numbers = [int(value) for value in values if value.isdecimal()]
        found = np.isin(self.levels if self.numbers is None else self.numbers, numbers)
        if self.colours is not None and self.numbers is None:
            found &= self.colours.min(axis=2) == self.colours.max(axis=2)
        if colours := [int(value[1:], 16) for value in values if value.startswith("#")]:
            found |= np.isin(self._packed_colours(), colours)
        return found

    def _packed_colours(self) -> NDArray[Any]:
        colours = np.dstack([self.levels] * 3) if self.colours is None else self.colours
        return np.asarray(colours @ np.array([1 << 16, 1 << 8, 1], np.int32))


def rule_for(surveys: Sequence[MaskSurvey]) -> str | None:
    """Return the rule that reads all these masks, or None if their values are ambiguous."""
    others = [survey for survey in surveys if not survey.plain and not survey.coloured]
    tones = frozenset().union(*(survey.tones for survey in others))
    ids = tones - {0, VOID}
    has_void = any(VOID in survey.tones for survey in others)
    has_plain = any(survey.plain and survey.tones != {0} for survey in surveys)
    if any(survey.coloured for survey in surveys):
        return None if has_void else "nonzero"
    if not others or (tones <= {0, 1} and has_plain):
        return "bright"
    if tones == {0, 128}:
        return None if has_plain else "nonzero"
    numbered = 1 in ids or (min(ids) <= _FIRST_ID and max(ids) < 128)
    if numbered and (0 in tones or ids == {1}) and not any(survey.soft for survey in others):
        only_white = any(survey.tones == {0, VOID} for survey in surveys)
        return None if only_white and not has_void else "classes"
    return None


def is_inverted(surveys: Sequence[MaskSurvey]) -> bool:
    """Tell whether the supposed object lies around most masks' border, as a background does."""
    varied = [survey for survey in surveys if len(survey.tones) > 1]
    return 2 * sum(survey.marked_border for survey in varied) > len(varied)
