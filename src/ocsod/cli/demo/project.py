"""The demo's folder: two ordinary sources and a config."""

import json
from importlib.resources import files
from pathlib import Path

from ocsod.core.configuration import DEFAULT_CONFIG
from ocsod.core.files import replacing
from ocsod.core.images.encoding import png_bytes
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.geometry import Mask

_PACKAGED = Path(__file__).parent


def write_project(folder: Path) -> Path:
    """Returns the config file. What the user has edited since an earlier demo is kept."""
    sources = folder / "demo-sources"
    if not sources.is_dir() and any(folder.glob("[!.]*")):
        raise OcsodError(f"{folder} holds other files than a demo's. Pass --workspace with a new folder.")
    sources.mkdir(parents=True, exist_ok=True)

    objects = (_PACKAGED / "objects.json").read_bytes()
    contents = {sources / "objects/instances.json": objects}
    for image in json.loads(objects)["images"]:
        contents[sources / "objects/images" / image["file_name"]] = _photo(image["file_name"])
    for name, mask in json.loads((_PACKAGED / "salient.json").read_bytes()).items():
        contents[sources / "salient/images" / name] = _photo(name)
        contents[(sources / "salient/masks" / name).with_suffix(".png")] = png_bytes(Mask(*mask).bitmap())
    contents[folder / DEFAULT_CONFIG] = (_PACKAGED / "demo.toml").read_bytes()

    for path, content in contents.items():
        if not path.exists():
            with replacing(path) as scratch:
                scratch.write_bytes(content)
    return folder / DEFAULT_CONFIG


def _photo(name: str) -> bytes:
    return (files("skimage") / "data" / name).read_bytes()
