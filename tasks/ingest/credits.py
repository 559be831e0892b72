"""The authors and terms of each source, as they publish them."""

from msgspec.structs import replace

from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.credits import NOT_STATED, Credit

_FLICKR = "Each photo keeps its own Flickr licence, which its rows give."

_PUBLISHED = {
    credit.source: credit
    for credit in (
        Credit(
            "duts",
            "DUTS",
            "No licence is stated. The authors reserve all rights to the masks; the photos are from ImageNet "
            "and SUN.",
            "Wang et al., Learning to Detect Salient Objects with Image-level Supervision, CVPR 2017",
            "http://saliencydetection.net/duts/",
        ),
        Credit(
            "lvis",
            "LVIS",
            f"Annotations: CC BY 4.0. The photos are COCO's. {_FLICKR}",
            "Gupta, Dollár and Girshick, LVIS: A Dataset for Large Vocabulary Instance Segmentation, "
            "CVPR 2019",
            "https://www.lvisdataset.org/",
        ),
        Credit(
            "paco",
            "PACO-LVIS",
            "Part annotations: not stated apart from the repository's licence. The object masks are LVIS's "
            f"(CC BY 4.0), and the photos COCO's. {_FLICKR}",
            "Ramanathan et al., PACO: Parts and Attributes of Common Objects, CVPR 2023",
            "https://github.com/facebookresearch/paco",
        ),
        Credit(
            "egoobjects",
            "EgoObjects",
            "MIT",
            "Zhu et al., EgoObjects: A Large-Scale Egocentric Dataset for Fine-Grained Object Understanding, "
            "ICCV 2023",
            "https://github.com/facebookresearch/EgoObjects",
        ),
        Credit(
            "coco",
            "COCO",
            f"Annotations: CC BY 4.0. {_FLICKR}",
            "Lin et al., Microsoft COCO: Common Objects in Context, ECCV 2014",
            "https://cocodataset.org/",
        ),
    )
}


def credit_for(source: SourceConfig, *, coco_photos: bool) -> Credit:
    """A file in COCO's format is credited to COCO only if its photos are COCO's."""
    credit = _PUBLISHED.get(source.kind)
    if credit is None or (source.kind == "coco" and not coco_photos):
        credit = Credit(source.name, source.name, NOT_STATED, "", "")
    return replace(
        credit,
        source=source.name,
        license=source.license or credit.license,
        citation=source.citation or credit.citation,
    )


def photo_terms(source: SourceConfig) -> str:
    """The licence of a photo that has none of its own."""
    return source.license or ("MIT" if source.kind == "egoobjects" else NOT_STATED)
