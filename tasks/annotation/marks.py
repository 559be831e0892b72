"""The models see marks that the users of a release do not, so no published sentence may speak of one."""

import re


def _pattern(*alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(alternatives)})\b", re.IGNORECASE)


_MARKED = r"(?:red[- ])?(?:outlined|circled|highlighted|numbered)"
_MARKED_THING = (
    rf"(?:(?:{_MARKED}|marked|annotated|masked|target) )+(?:object|item|thing|area|region|part|one)s?"
)
_OUTLINE = _pattern(
    r"outlined|circled|bounding box(?:es)?",
    r"(?:the|its|this|that) outline(?! (?:of|for) (?:my|our|an?)\b)",
    r"red[- ](?:outlin|border|contour|boundar|line|box|circle|rectangle|mark|highlight)\w*",
    r"(?:marked|highlighted|framed|enclosed|bordered|boxed) (?:in|by|with) (?:a |the )?red",
    _MARKED_THING,
)
_OTHER_MARKS = _pattern(
    r"(?:in|from) the close-?up|the close-?up shows",
    r"the (?:white )?line (?:encloses|fits|follows|is around)|(?:inside|outside|within) the line",
    r"(?:un)?numbered candidates?|candidate \d+|has no number",
)
_STANDS_FOR_THE_NAME = _pattern(_MARKED_THING, r"(?<=\bthe )target")
_NEEDLESS = re.compile(
    rf"(?<=\bthe ){_MARKED} (?=\w)"
    r"|,? (?:(?:that|which) (?:is|are) )?(?:outlined|circled|highlighted|marked) in red\b"
    r"| \((?:number|candidate) \d+\)",
    re.IGNORECASE,
)
_LINE = _pattern(r"red (?:out)?line", r"outline", r"(?<=\bthe )line(?! of\b)")
_CLOSE_UP = _pattern(r"(?<=\bthe )close-?up")


def mentions_outline(text: str) -> bool:
    return _OUTLINE.search(text) is not None


def without_marks(reasoning: str, name: str) -> str:
    """Return the writer's reasoning as it reads beside the bare photo.

    "The target object" becomes the object's name. A sentence that still speaks of a mark is dropped.
    """
    reasoning = _NEEDLESS.sub("", _STANDS_FOR_THE_NAME.sub(lambda _: name, reasoning))
    reasoning = re.sub(rf"\b({re.escape(name)}) \1\b", r"\1", reasoning)  # It was "the target mug".
    sentences = re.split(r"(?<=[.!?])\s+", reasoning.strip())
    return " ".join(each for each in sentences if not (mentions_outline(each) or _OTHER_MARKS.search(each)))


def in_terms_of_the_mask(reasoning: str) -> str:
    """Return the verifier's reasoning for a row, which has a mask where the verifier saw a line."""
    reasoning = _LINE.sub("mask", _NEEDLESS.sub("", reasoning))
    return _CLOSE_UP.sub("photo", _pattern(_MARKED).sub("masked", reasoning))
