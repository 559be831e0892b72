"""Telling apart the checkpoints that one folder has held."""

from pathlib import Path

from ocsod.core.files import stamp
from ocsod.schemas.hashing import digest


def weights_in(name: str) -> str:
    """Changes whenever a file of the folder `name` does, and reads none of them. Empty for a Hub name."""
    if not Path(name, "config.json").is_file():
        return ""
    return digest([stamp(path) for path in sorted(Path(name).resolve().glob("[!.]*")) if path.is_file()])
