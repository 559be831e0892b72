"""The setting that says which pixels of a mask file are the object."""

import re

FOREGROUND_RULES = "auto", "bright", "dark", "classes", "nonzero"
FOREGROUND_HELP = (
    "Which pixels of a mask are the object: auto, bright, dark, classes (all but 0 and 255), nonzero, or "
    "values such as 1,3 or #ff0000."
)

_VALUE = re.compile(r"[0-9]{1,9}|#[0-9a-f]{6}")


def parse_foreground(setting: object) -> str:
    """Check the setting, and write a list of values as the flag takes it. Raises `ValueError`."""
    words = setting if isinstance(setting, list | tuple) else str(setting).split(",")
    values = [str(word).strip().lower() for word in words]
    text = ",".join(values)
    if text not in FOREGROUND_RULES and not (values and all(map(_VALUE.fullmatch, values))):
        raise ValueError(
            f"give {', '.join(FOREGROUND_RULES)}, or values such as 1,3 or #ff0000, not {text!r}"
        )
    return text
