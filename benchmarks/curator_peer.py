"""The peer of `benchmarks.build` and `benchmarks.calls`, written for Bespoke Curator.

It runs under a Python of its own, which has `bespokelabs-curator`, `lazy-loader`, `msgspec`,
`opencv-python-headless`, `pybase64`, `pycocotools` and `zlib-ng`. Curator looks for outside servers, so run
it in a network namespace that has loopback alone.

It is handed ocsod's filtered scenes, targets, prompts and drawing code. It makes no pseudo-labels and no
release.
"""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

from benchmarks.copies import TARGETS
from ocsod.core.concurrency import Threads
from ocsod.core.files import read_records
from ocsod.core.images.drawing import numbered, outlined
from ocsod.core.images.encoding import jpeg_bytes
from ocsod.core.images.files import read_photo
from ocsod.core.workspace import Workspace
from ocsod.prompts import Prompts
from ocsod.schemas import replies
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.hashing import stable_random
from ocsod.schemas.modes import MODES
from ocsod.schemas.records import Scene
from ocsod.tasks.annotation.targets import targets_to_write

ROOT = Path(__file__).parents[1]
PROMPTS = Prompts("full")


def run(python, job, workspace, url):
    from benchmarks.commands import cost_of

    environment = os.environ | {
        "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'src'}",
        "CURATOR_CACHE_DIR": str(workspace.root / "curator"),
        "CURATOR_DISABLE_RICH_DISPLAY": "1",
        "TELEMETRY_ENABLED": "false",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "HF_HUB_OFFLINE": "1",
    }
    return cost_of([python, "-m", __name__, job, workspace.root, url], workspace.root, environment)


def stage(url, rows, reply, prompt, parse):
    """`parse` turns a row and its reply into the next stage's rows."""
    from bespokelabs import curator

    class Stage(curator.LLM):
        def prompt(self, row):
            asked = prompt(row)
            return f"{asked.instructions}\n{asked.question}", curator.types.Image(url=row["picture"])

        def parse(self, row, response):
            return parse(row, response)

    limits = {
        "max_requests_per_minute": 10**9,
        "max_tokens_per_minute": 10**12,
        "max_concurrent_requests": 64,
    }
    backend = {"base_url": url, "api_key": "none"} | limits
    return Stage("stub", response_format=reply, backend="openai", backend_params=backend)(rows).dataset


def requests(scenes, folder, url):
    """One call for each photo, with its file as it is."""
    rows = [{"picture": scene.photo.path} for scene in scenes]
    prompt = PROMPTS.render("categorize", candidates=[])
    answers = stage(
        url, rows, replies.Analysis, lambda _: prompt, lambda _, reply: {"caption": reply.caption}
    )
    assert len(answers) == len(scenes)


def stages(scenes, folder, url):
    """The paper's three stages, with one verification call for each pair."""

    def drawn(scene):
        pixels = read_photo(scene.photo.path)

        def saved(name, picture):
            (path := folder / f"{name}.jpg").write_bytes(jpeg_bytes(picture))
            return str(path)

        objects = [target for target in scene.targets if target.kind == "object"]
        objects = sorted(objects, key=lambda target: -target.mask.area)[:30]
        marked = objects and saved(scene.photo.id, numbered(pixels, [each.masks for each in objects]))
        targets = [
            {
                "picture": saved(target.id, outlined(pixels, target.mask)),
                "name": target.name,
                "kind": target.kind,
                "several": bool(target.instances),
                "mode": "intent" if stable_random(target.id) < 0.5 else "preference",
            }
            for target in targets_to_write(scene, BuildConfig())[:TARGETS]
        ]
        return {"picture": marked or scene.photo.path, "names": [t.name for t in objects], "targets": targets}

    targets = stage(
        url,
        list(Threads().map(drawn, (scene for scene in scenes if scene.targets))),
        replies.Analysis,
        lambda row: PROMPTS.render("categorize", candidates=row["names"]),
        lambda row, reply: row["targets"] if reply.complexity != "low" else [],
    )
    pairs = stage(
        url,
        targets,
        replies.Writing,
        lambda row: PROMPTS.render(row["mode"], rejected=[], look_alikes=0, **row),
        lambda row, reply: [
            row | {"name": row["name"] or reply.answer.object_name, "text": draft.text}
            for draft in reply.answer.drafts
        ],
    )
    verdicts = stage(
        url,
        pairs,
        replies.Judgements,
        lambda row: PROMPTS.render(
            "verify", text_name=MODES[row["mode"]].text_name, texts=[row["text"]], readings=[None], **row
        ),
        lambda row, reply: row | {"verdict": reply.judgements[0].verdict},
    )
    assert len(verdicts) == 3 * len(targets)


if __name__ == "__main__":
    _, job, folder, url = sys.argv
    tokenizers = Path(find_spec("litellm").origin).parent / "litellm_core_utils/tokenizers"
    os.environ["TIKTOKEN_CACHE_DIR"] = str(tokenizers)
    scenes = list(read_records(Workspace(Path(folder)).scenes, Scene))
    {"requests": requests, "stages": stages}[job](scenes, Path(folder), url)
