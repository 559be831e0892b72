"""Telling apart the checkpoints that one folder has held."""

from pathlib import Path

from schemas.hashing import digest


def weights_in(name: str) -> str:
    """Changes whenever a file of the folder `name` does, and reads none of them. Empty for a Hub name."""
    if not Path(name, "config.json").is_file():
        return ""
    files = {path.name: path.stat() for path in Path(name).glob("[!.]*") if path.is_file()}
    # A copy can bring its old modification time along, but never its change time.
    return digest({file: (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in files.items()})
