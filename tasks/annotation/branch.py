"""The build's main branch: from the workspace's scenes to its annotations."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from msgspec.structs import replace

from schemas.config import BuildConfig
from schemas.records import Annotation, Scene, Verdict
from schemas.summary import Proof, Rate, Usage
from tasks.annotation.annotate import annotate_all
from tasks.annotation.plants import plant
from tasks.annotation.proof import prove
from tasks.models.model import UNUSABLE
from tasks.models.roles import Models, open_models
from tasks.progress import Progress
from tasks.workspace import Workspace
from tasks.workspace.files import read_records, recording, stamp
from tasks.workspace.receipts import Receipt


@dataclass(frozen=True)
class Annotated:
    usage: dict[str, Usage]
    proof: Proof | None


async def annotate_workspace(config: BuildConfig, progress: Progress) -> Annotated:
    workspace = Workspace(config.workspace)
    templates = sorted(config.annotation.prompts.iterdir()) if config.annotation.prompts else ()
    inputs = [stamp(path) for path in (workspace.scenes, *templates)]
    receipt = Receipt("annotations", Annotated, config, inputs, (workspace.annotations, workspace.replies))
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
        await models.writer.line.close()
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
