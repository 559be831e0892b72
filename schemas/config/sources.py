"""Which photos and targets a build takes, and how they are split."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from ocsod.schemas.config.pseudolabels import Method
from ocsod.schemas.config.section import ConfigPath, Section
from ocsod.schemas.foreground import parse_foreground
from ocsod.schemas.geometry import LabelFrame
from ocsod.schemas.records import Split

SourceKind = Literal[
    "duts",
    "lvis",
    "paco",
    "egoobjects",
    "coco",
    "yolo",
    "labelme",
    "cvat",
    "labels",
    "masks",
    "boxes",
    "photos",
]
CrowdFlag = Literal["auto", "crowd", "mask"]
FourCorners = Literal["auto", "box", "mask"]

BOX_KINDS: tuple[SourceKind, ...] = "egoobjects", "boxes", "photos"
"""These kinds of source have no masks, so a labeller makes all of them from boxes."""
MIXED_KINDS: tuple[SourceKind, ...] = "coco", "yolo", "labelme", "cvat"
"""In these kinds, each object has a mask or only a box."""
MASK_FILE_KINDS: tuple[SourceKind, ...] = "duts", "masks"


class SourceConfig(Section):
    kind: SourceKind
    """The kind of dataset. `photos` have no labels, and `labels` are class maps."""
    path: ConfigPath
    """The root folder or the annotation file, as unpacked."""
    photos: ConfigPath | None = None
    """The folder of photos, if it is not beside the annotations or masks that `path` names."""
    name: str = ""
    """The name of the source in the release. The default is its kind."""
    quota: int | None = Field(None, ge=0)
    """The most photos to take from this source."""
    split: Split | None = None
    """The one split for all photos of this source."""
    keep_splits: bool = True
    """Keep the splits of your own dataset, if it has folders or files such as `test`."""
    group_pattern: str = ""
    """A regular expression for the photos' names. Photos in which it finds the same text share a split."""
    license: str = ""
    """The licence of your own data. It goes on the card, and on each photo that has no licence of its own."""
    citation: str = ""
    """How the card cites your own data."""
    foreground: Annotated[str, BeforeValidator(parse_foreground)] = "auto"
    """The object in a duts or masks source: auto, bright, dark, classes, nonzero, or a list of values."""
    classes: ConfigPath | Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """The class names of YOLO files or class maps, or the file that lists them, if none lies beside them."""
    void: int | None = Field(None, ge=0)
    """The value of a class map that marks no class. 0 and 255 do too, unless the list names them."""
    names: bool = True
    """Turn it off to make one saliency mask of all the boxes of a photo, in a boxes source with names."""
    iscrowd: CrowdFlag = "auto"
    """Whether COCO's `iscrowd` marks a `crowd`, or only a painted `mask`. `auto` knows CVAT's exports."""
    four_corners: FourCorners = "auto"
    """Whether a polygon of four corners in a yolo or coco source is only a `box`, or a true `mask`."""
    labeller: Method | None = None
    """What makes masks from boxes: sam2 for egoobjects and photos, and otherwise `pseudo_labels.method`."""
    label_frame: LabelFrame = "auto"
    """Whether the labels were drawn on the `upright` photos or on their `stored` pixels, ignoring EXIF."""
    mask_origin: str = Field("source", min_length=1)
    """The model that made this source's own masks, if people did not draw them."""

    @field_validator("group_pattern")
    @classmethod
    def _pattern_compiles(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
        return pattern

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        if self.labeller and self.kind not in BOX_KINDS + MIXED_KINDS:
            raise ValueError(f"a {self.kind} source has its own masks, so it takes no labeller")
        if self.foreground != "auto" and self.kind not in MASK_FILE_KINDS:
            raise ValueError(f"a {self.kind} source has no mask files, so it takes no foreground")
        if self.classes and self.kind not in ("yolo", "labels", "boxes"):
            raise ValueError(f"a {self.kind} source has no numbered classes, so it takes no classes")
        if self.void is not None and self.kind != "labels":
            raise ValueError("only a labels source takes a void value")
        if self.four_corners != "auto" and self.kind not in ("yolo", "coco"):
            raise ValueError("only a yolo or coco source takes four_corners")
        if not self.names and self.kind != "boxes":
            raise ValueError("only a boxes source can leave its names out")
        if self.mask_origin != "source" and self.kind in BOX_KINDS:
            raise ValueError(f"a {self.kind} source has no masks of its own; set `labeller` instead")
        return self


class FilterConfig(Section):
    min_area: float = Field(0.001, ge=0, le=1)
    """The smallest share of the photo that a target's largest instance may cover."""
    max_area: float = Field(0.98, ge=0, le=1)
    """The largest share of the photo that a target may cover."""
    max_instances: int = Field(5, ge=1)
    """The most instances of one category that form a target. More are dropped as a dense cluster."""
    same_object_iou: float = Field(0.7, gt=0, le=1)
    """Two masks with at least this IoU show one object, whatever their names are."""
    min_mask_confidence: float = Field(0.6, ge=0, le=1)
    """The least confidence at which a mask made from a box becomes a target."""
    keep: tuple[str, ...] = ()
    """Categories or parts to keep against the built-in rules, such as "plate:rim" or "*:logo"."""
    drop: tuple[str, ...] = ()
    """Further categories or parts to drop, such as "person" or "shoe:*"."""
    targets_per_photo: int = Field(3, ge=1, le=100)
    """The most targets of one photo to write instructions for."""
    licenses: tuple[str, ...] = ()
    """Keep only the photos under these licences, such as "CC BY" or "CC BY-SA 2.0". Empty keeps all."""
    exclude: tuple[str, ...] = ()
    """Photos to remove for good, each by its `image_id`, file name, URL, or SOURCE:ID."""

    @model_validator(mode="after")
    def _some_area_passes(self) -> Self:
        if self.min_area > self.max_area:
            raise ValueError("min_area is above max_area, so no target could pass")
        return self


class SplitConfig(Section):
    validation: float = Field(0.05, ge=0, le=1)
    """The share of photos that goes to the validation split."""
    test: float = Field(0.07, ge=0, le=1)
    """The share of photos that goes to the test split."""
    conflicts: Literal["stop", "move", "keep"] = "stop"
    """What to do if an earlier build gave photos other splits than their sources now require."""

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if self.validation + self.test > 1:
            raise ValueError("validation and test add up to more than 1")
        return self
