"""The demo: a first build from five photos, with their masks, a config and a small model."""

import json
import shlex
from importlib.resources import files
from pathlib import Path

from ocsod.cli.printing import print_table, say
from ocsod.cli.summary import print_summary
from ocsod.core.configuration import DEFAULT_CONFIG, load_config
from ocsod.core.environment import require_extra
from ocsod.core.files import replacing
from ocsod.core.images.encoding import png_bytes
from ocsod.core.progress import log
from ocsod.core.tables import Table
from ocsod.core.workspace import Workspace
from ocsod.launch import run_build
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.geometry import Mask
from ocsod.tasks.ledger import open_ledger

_PACKAGED = Path(__file__).parent


def run_demo(folder: Path) -> None:
    require_extra("demo", "The demo")
    config_file = write_project(folder)
    config = load_config(config_file.resolve(), {})
    log.print(f"Building {config_file}. The model is 1 GB, and needs a few minutes on two cores.")
    workspace = Workspace(config.workspace)
    print_summary(run_build(config_file.resolve(), {}), workspace)
    say()
    print_table(_sample(workspace))
    say("This text is a draft: the model is small, and no person has reviewed it.", "bold")
    say("The masks are model-labelled too, by SAM 2. A real build uses Qwen3-VL and a dataset's own masks.")
    say()
    say("Load the release in Python:")
    say("    from datasets import load_dataset")
    say(f"    rows = load_dataset({str(workspace.release)!r})")
    say("Next, review the pairs in your browser, or start on your own data with `ocsod init`:")
    say(f"    ocsod review --workspace {shlex.quote(str(folder))}")


def _sample(workspace: Workspace) -> Table:
    with open_ledger(workspace) as ledger:
        pairs = [pair for pair, status in ledger.pairs() if status]
    firsts = {pair.target.id: pair for pair in reversed(pairs)}
    rows: list[tuple[str | int, ...]] = [
        (Path(pair.photo.path).stem, pair.target.name, pair.mode, pair.text or "(any viewer)")
        for pair in firsts.values()
    ]
    return Table("The first row of each target", ("photo", "target", "mode", "observer"), sorted(rows))


def write_project(folder: Path) -> Path:
    """Write the demo's sources and config, and return the config's path. Existing files are kept."""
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
