"""The categories of a source, named in the words that people use."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ocsod.core.text import one_line

_QUALIFIER = re.compile(r"\([^()]*\)")

# PACO and COCO list no synonyms, yet an instruction that says "laptop" names a `laptop_computer`.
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


class SourceCategory(Struct, frozen=True):
    name: str
    """The name in plain words: "car" for `car_(automobile)`, and "mug handle" for `mug:handle`."""
    whole: str
    """For a part, this is the name of its object. For an object, it is empty."""
    synonyms: tuple[str, ...]
    rule_names: tuple[str, str]
    """The names by which a filter rule can match it: "car (automobile):wheel" and "car:wheel"."""


def normal_name(name: str) -> str:
    """Write the name in lower case, with single spaces in place of underscores and control characters."""
    name = unicodedata.normalize("NFC", name).replace("_", " ").lower()
    return ":".join(map(one_line, name.split(":")))


def plain_name(name: str) -> str:
    """Write the name without its qualifiers: "car" for `car_(automobile)`."""
    return normal_name(_QUALIFIER.sub(" ", name)) or normal_name(name)


def object_category(name: str, synonyms: Iterable[str] = ()) -> SourceCategory:
    words = plain_name(name)
    others = (*map(plain_name, synonyms), *_EVERYDAY_NAMES.get(words, ()))
    return SourceCategory(words, "", _besides(words, others), (normal_name(name), words))


def part_category(name: str) -> SourceCategory:
    """`name` has the form `object:part`."""
    whole_name, part_name = name.split(":", 1)
    whole = object_category(whole_name)
    part = _PART_SPELLINGS.get(plain_name(part_name), plain_name(part_name))
    words = part if part.startswith(f"{whole.name} ") else f"{whole.name} {part}"
    synonyms = _besides(words, (part, whole.name, *whole.synonyms))
    return SourceCategory(words, whole.name, synonyms, (normal_name(name), plain_name(name)))


def named_category(name: str, all_names: Container[str], synonyms: Iterable[str] = ()) -> SourceCategory:
    """`cup:handle` is a part if `cup` is among the source's names."""
    is_part = ":" in name and name.partition(":")[0] in all_names
    return part_category(name) if is_part else object_category(name, synonyms)


def own_categories(names: Iterable[str]) -> dict[str, SourceCategory]:
    """Give each name of a user's own vocabulary its category."""
    known = dict.fromkeys(filter(one_line, names))
    categories = {name: named_category(name, known) for name in known}
    qualified = with_needed_qualifiers([categories.values()])
    return {name: qualified[category] for name, category in categories.items()}


def with_needed_qualifiers(
    vocabularies: Sequence[Collection[SourceCategory]],
) -> dict[SourceCategory, SourceCategory]:
    """Keep the qualifier of a name such as `apple (fresh)` if another category has the same plain name.

    Each vocabulary is one source's. LVIS's `bus_(vehicle)` and COCO's `bus` stay one category.
    """
    qualified: dict[str, set[str]] = defaultdict(set)
    shared = set()
    for vocabulary in vocabularies:
        spellings: dict[str, str] = {}
        for full, plain in (category.rule_names for category in vocabulary):
            if full != plain:
                qualified[plain].add(full)
            if spellings.setdefault(plain, full) != full or len(qualified[plain]) > 1:
                shared.add(plain)

    def named(category: SourceCategory) -> SourceCategory:
        full, plain = category.rule_names
        if plain not in shared and category.whole not in shared:
            return category
        if not category.whole:
            return replace(category, name=full, synonyms=_besides(full, (plain, *category.synonyms)))
        whole, _, part = full.partition(":")
        name = f"{whole} {part}"
        whole = whole if plain_name(whole) in shared else category.whole
        return replace(
            category, name=name, whole=whole, synonyms=_besides(name, (category.name, *category.synonyms))
        )

    return {category: named(category) for vocabulary in vocabularies for category in vocabulary}


def _besides(name: str, others: Iterable[str]) -> tuple[str, ...]:
    return tuple(other for other in dict.fromkeys(others) if other and other != name)
