"""The preview's own time, how near its projection comes, and how much of a token budget a build uses.

python -m benchmarks.preview DATA [--limit N]

DATA holds DUTS and LVIS. The server is the stand-in, which answers at once.
"""

import argparse
import json
import re
import tempfile
from pathlib import Path

from benchmarks.commands import cost_of
from benchmarks.stub import MODEL, stub_endpoint
from ocsod.core.workspace import Workspace
from tests.support.command import OCSOD


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--limit", type=int, default=250, help="the photos of each source")
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    sources = f"duts={data / 'DUTS'}", f"lvis={data / 'LVIS/lvis_v1_val.json'}"
    with tempfile.TemporaryDirectory() as name, stub_endpoint(Workspace(Path(name, "whole")).scenes) as stub:
        folder = Path(name)
        (folder / "ocsod.toml").write_text("[pseudo_labels]\nenabled = false\n")
        flags = [word for source in sources for word in ("--source", source)]
        flags += ["--limit", arguments.limit, "--endpoint", stub.url, "--model", MODEL]

        def run(*command: object) -> str:
            """Return what the command printed, and print what it cost."""
            print(f"{command[0]:8} {cost_of([OCSOD, *command], folder)}")
            return (folder / "log").read_text()

        def status(workspace: str) -> dict[str, int]:
            cost_of([OCSOD, "status", "--json", "--workspace", workspace], folder)
            return json.loads((folder / "log").read_text())

        run("build", *flags, "--workspace", "whole")
        whole = status("whole")
        print(f"  {whole['calls']:,} calls and {whole['paid_tokens']:,} tokens")

        printed = run("preview", *flags, "--workspace", "capped")
        calls, *tokens = map(int, re.findall(r"\ball +([\d, ]+)", printed)[-1].replace(",", "").split())
        print(f"  target: 5 s. It projects {calls:,} calls and {sum(tokens):,} tokens")

        budget = whole["paid_tokens"] * 2 // 3
        run("build", *flags, "--workspace", "capped", "--max-tokens", budget)
        capped = status("capped")
        print(
            f"  {capped['paid_tokens']:,} of {budget:,} tokens, with {capped['photos_pending']} photos left"
        )
        print(f"  reader proven: {capped['reader_proven']}, verifier proven: {capped['verifier_proven']}")


if __name__ == "__main__":
    main()
