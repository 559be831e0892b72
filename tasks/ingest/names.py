"""Category names in the words that people use."""

import re
from collections.abc import Iterable

from ocsod.tasks.ingest.listing import Category

_QUALIFIER = re.compile(r"\([^()]*\)")

# PACO and COCO list no synonyms, yet an instruction that says "laptop" gives a `laptop_computer` away.
_EVERYDAY_NAMES = {
    "airplane": ("aeroplane", "plane"),
    "bicycle": ("bike",),
    "car": ("automobile",),
    "cell phone": ("cellphone", "cellular telephone", "mobile phone", "phone", "smartphone"),
    "cellular telephone": ("cell phone", "cellphone", "mobile phone", "phone", "smartphone"),
    "computer keyboard": ("keyboard",),
    "couch": ("sofa",),
    "dining table": ("table",),
    "donut": ("doughnut",),
    "earphone": ("earbud", "headphone"),
    "fire hydrant": ("fireplug", "hydrant"),
    "handbag": ("purse",),
    "laptop computer": ("laptop",),
    "microwave oven": ("microwave",),
    "motorcycle": ("motorbike",),
    "refrigerator": ("fridge",),
    "remote control": ("remote",),
    "telephone": ("phone",),
    "television set": ("television", "tv"),
    "trash can": ("dustbin", "garbage can", "trash bin", "wastebasket"),
    "tv": ("television",),
}
_PART_SPELLINGS = {
    "colied tube": "coiled tube",
    "runningboard": "running board",
    "steeringwheel": "steering wheel",
    "turnsignal": "turn signal",
}


def spaced(name: str) -> str:
    """A name without the differences of case and spacing that tell no two categories apart."""
    return ":".join(" ".join(half.replace("_", " ").lower().split()) for half in name.split(":"))


def plain(name: str) -> str:
    """ "car" for `car_(automobile)`."""
    return spaced(_QUALIFIER.sub(" ", name)) or spaced(name)


def object_category(name: str, synonyms: Iterable[str] = ()) -> Category:
    words = plain(name)
    others = (*map(plain, synonyms), *_EVERYDAY_NAMES.get(words, ()))
    return Category(words, "", _besides(words, others), (spaced(name), words))


def part_category(name: str) -> Category:
    """`name` is `object:part`."""
    whole_name, part_name = name.split(":", 1)
    whole = object_category(whole_name)
    part = _PART_SPELLINGS.get(plain(part_name), plain(part_name))
    words = part if part.startswith(f"{whole.name} ") else f"{whole.name} {part}"
    synonyms = _besides(words, (part, whole.name, *whole.synonyms))
    return Category(words, whole.name, synonyms, (spaced(name), plain(name)))


def _besides(name: str, others: Iterable[str]) -> tuple[str, ...]:
    return tuple(other for other in dict.fromkeys(others) if other and other != name)
