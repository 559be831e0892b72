"""Running the demo, and showing what it made."""

import shlex
from pathlib import Path

from ocsod.cli.building import run_build
from ocsod.cli.demo.project import write_project
from ocsod.cli.printing import print_table, say
from ocsod.core.configuration import load_config
from ocsod.core.environment import require_extra
from ocsod.core.progress import log
from ocsod.core.tables import Table
from ocsod.core.workspace import Workspace
from ocsod.tasks.ledger import open_ledger


def run_demo(folder: Path) -> None:
    require_extra("demo", "The demo")
    config_file = write_project(folder)
    config = load_config(config_file.resolve(), {})
    log.print(f"Building {config_file}. The model is 1 GB, and needs a few minutes on two cores.")
    run_build(config_file.resolve(), {})
    workspace = Workspace(config.workspace)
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
