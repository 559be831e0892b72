"""Portraits and intents for the targets of a complex scene."""

from collections.abc import Sequence

from msgspec.structs import replace

from ocsod.core.concurrency import gather
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.modes import if_custom
from ocsod.schemas.records import Pair, Target, bare_text, pair_id
from ocsod.schemas.replies import Declined, WrittenInLanguage, writing_in
from ocsod.tasks.annotation.categorize import SceneCategory
from ocsod.tasks.annotation.marks import without_marks
from ocsod.tasks.annotation.pictures import OutlinedPhoto
from ocsod.tasks.annotation.rules import find_fault, is_child
from ocsod.tasks.annotation.targets import look_alikes, mode_of, targets_to_write
from ocsod.tasks.annotation.worksheet import Worksheet
from ocsod.vlm.model import Model

TRIES_PER_TARGET = 2
"""The next target takes the place of one that the writer declines, up to this many times the budget."""

Refusals = Sequence[tuple[str, str]]
"""Texts that the rules refused, each with the reason."""


async def generate(
    sheet: Worksheet, category: SceneCategory, writer: Model, config: BuildConfig
) -> list[Pair]:
    """Return the pairs that pass the rules, target by target."""
    budget = config.filter.targets_per_photo
    for target in sheet.scene.targets:
        if mode_of(target, config):
            sheet.reject(target, "categorize", "over_budget", f"filter.targets_per_photo is {budget}")
        else:
            sheet.reject(target, "categorize", "no_mode", "no mode in the config's [modes] takes it")

    async def write(target: Target, refused: Refusals = ()) -> list[Pair] | None:
        try:
            return await _write(sheet, target, refused, category, writer, config)
        except ItemError as error:
            sheet.fail(target, "generate", error)
            return []

    waiting = targets_to_write(sheet.scene, config)[: TRIES_PER_TARGET * budget]
    first_tries: list[list[Pair]] = []
    while batch := waiting[: budget - len(first_tries)]:
        waiting = waiting[len(batch) :]
        first_tries += [drafts for drafts in await gather(map(write, batch)) if drafts is not None]

    # Drafts are screened in order, so that a target which a larger budget adds never changes an earlier one.
    kept: list[Pair] = []
    for drafts in filter(None, first_tries):
        target, before = drafts[0].target, len(kept)
        if refused := _screen(sheet, drafts, kept):
            again = await write(target, refused)
            _screen(sheet, again or (), kept)
            if again and len(kept) == before:
                sheet.reject(target, "rules", "no_text_passed", refused[0][1])
    return kept


async def _write(
    sheet: Worksheet,
    target: Target,
    refused: Refusals,
    category: SceneCategory,
    writer: Model,
    config: BuildConfig,
) -> list[Pair] | None:
    """Return the writer's drafts, or None if it declines the target."""
    scene, mode = sheet.scene, mode_of(target, config)
    assert mode
    prompt = writer.prompts.render(
        mode.name,
        name=target.name,
        kind=target.kind,
        several=bool(target.instances),
        look_alikes=len(look_alikes(scene, target)),
        rejected=refused,
    )
    picture = OutlinedPhoto(sheet.canvas, target.mask)
    writing = await writer.ask(prompt, picture, writing_in(mode), config.writer.sampling)
    answer = writing.answer
    if isinstance(answer, Declined) or is_child(target.name) or is_child(answer.object_name):
        reason = answer.decline if isinstance(answer, Declined) else "child"
        sheet.reject(target, "generate", reason, writing.reasoning)
        return None
    name = target.name or bare_text(answer.object_name)
    synonyms = dict.fromkeys((*target.synonyms, answer.object_name, *answer.synonyms))
    named = replace(target, name=name, synonyms=tuple(word for word in synonyms if word != name))
    if isinstance(answer, WrittenInLanguage):
        named = replace(named, local_names=tuple(filter(None, map(bare_text, answer.local_names))))
    return [
        Pair(
            id=pair_id(scene.photo, named, mode.name, text := bare_text(draft.text)),
            photo=scene.photo,
            split=scene.split,
            target=named,
            mode=mode.name,
            text=text,
            referring=without_marks(answer.referring, name) or name,
            reasoning=without_marks(draft.analysis, name) or without_marks(writing.reasoning, name),
            writer=writer.config.public_name,
            prompts=(*category.prompts, prompt.tag),
            custom_mode=if_custom(mode),
        )
        for draft in answer.drafts
    ]


def _screen(sheet: Worksheet, drafts: Sequence[Pair], kept: list[Pair]) -> Refusals:
    """Add the good drafts to `kept`, and return the others."""
    refused = []
    for pair in drafts:
        siblings = [each for each in kept if each.target.id == pair.target.id]
        if fault := find_fault(pair, (pair.target.name, *pair.target.synonyms), (each.text for each in kept)):
            refused.append((pair.text, fault.detail))
            # An exact repeat has its original's id. It is the same pair, and is counted once.
            if all(pair.id != each.id for each in siblings):
                sheet.reject(pair, "rules", *fault)
        elif len(siblings) < pair.spec.drafts[1]:
            kept.append(pair)
            sheet.losses.pop(pair.id, None)
        else:
            sheet.reject(pair, "rules", "surplus", "the target has enough pairs")
    return refused
