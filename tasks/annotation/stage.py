"""The build's main branch: from the workspace's scenes to its annotations."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from msgspec.structs import replace

from ocsod.core.files import read_records, recording, stamp
from ocsod.core.progress import Progress
from ocsod.core.stage_cache import StageCache
from ocsod.core.workspace import Workspace
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.records import Annotation, Scene, Verdict
from ocsod.schemas.summary import Proof, Rate, Usage
from ocsod.tasks.annotation.annotate import annotate_all
from ocsod.tasks.annotation.plants import plant
from ocsod.tasks.annotation.proof import prove
from ocsod.vlm.model import UNUSABLE
from ocsod.vlm.roles import Models, open_models


@dataclass(frozen=True)
class Annotated:
    usage: dict[str, Usage]
    proof: Proof | None


async def annotate_workspace(config: BuildConfig, progress: Progress) -> Annotated:
    workspace = Workspace(config.workspace)
    templates = sorted(config.annotation.prompts.iterdir()) if config.annotation.prompts else ()
    inputs = [stamp(path) for path in (workspace.scenes, *templates)]
    receipt = StageCache("annotations", Annotated, config, inputs, (workspace.annotations, workspace.replies))
    if not config.retry_failed and (earlier := receipt.result()):
        return Annotated(
            {name: replace(usage, calls=0) for name, usage in earlier.usage.items()}, earlier.proof
        )

    async with open_models(config) as models:
        proof = await _annotate_and_prove(models, config, progress)
        models.meter.check_total()
    annotated = Annotated(models.meter.usage(), proof)
    if all(error.reason in UNUSABLE for error in models.meter.failed.values()):
        receipt.write(annotated)
    return annotated


async def _annotate_and_prove(models: Models, config: BuildConfig, progress: Progress) -> Proof | None:
    workspace = Workspace(config.workspace)
    scenes = list(read_records(workspace.scenes, Scene))
    if models.take_turns and config.until is None:
        await _one_pass(scenes, models, config.model_copy(update={"until": "generate"}), progress)
        await models.writer.backend.close()
    verdicts = await _one_pass(scenes, models, config, progress)
    if config.until or not verdicts:
        return None
    plants = plant(lambda: read_records(workspace.annotations, Annotation), config)
    return await prove(plants, Rate(verdicts["valid"], verdicts.total()), models.verifier, config, progress)


async def _one_pass(
    scenes: Sequence[Scene], models: Models, config: BuildConfig, progress: Progress
) -> Counter[Verdict | None]:
    stage = "Writing" if config.until else "Annotating"
    verdicts: Counter[Verdict | None] = Counter()
    done = count(1)
    with recording(Workspace(config.workspace).annotations) as record:

        def keep(annotation: Annotation) -> None:
            record(annotation)
            verdicts.update(pair.verdict for pair in annotation.pairs)
            progress(stage, next(done), len(scenes))

        progress(stage, 0, len(scenes))
        await annotate_all(scenes, models, config, keep)
    return verdicts
