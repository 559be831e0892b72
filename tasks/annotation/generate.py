"""Portraits and intents for the targets of a complex scene."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from ocsod.core.concurrency import gather
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.modes import MODES, Mode
from ocsod.schemas.records import Pair, Target, bare_text, pair_id
from ocsod.schemas.replies import Declined, writing_in
from ocsod.tasks.annotation.categorize import Category, route
from ocsod.tasks.annotation.rules import find_fault, mentions_outline
from ocsod.tasks.annotation.worksheet import Worksheet
from ocsod.vlm.model import Model


@dataclass(frozen=True)
class _Drafts:
    pairs: Sequence[Pair] = ()
    names: tuple[str, ...] = ()
    """What the source and the writer call the target."""


async def generate(
    sheet: Worksheet, category: Category, writer: Model, config: BuildConfig
) -> list[list[Pair]]:
    """The pairs that pass the rules, target by target."""

    async def write(target: Target, mode: Mode, rejected: Sequence[tuple[str, str]] = ()) -> _Drafts:
        try:
            return await _write(sheet, target, mode, rejected, category, writer, config)
        except ItemError as error:
            sheet.fail(target, "generate", error)
            return _Drafts()

    routes = route(sheet, config)
    first_tries = await gather(write(target, mode) for target, mode in routes)
    # Screened in order, so that a target which a larger budget adds never changes an earlier one.
    kept: list[Pair] = []
    by_target = []
    for (target, mode), drafts in zip(routes, first_tries, strict=True):
        if rejected := _screen(sheet, drafts, kept):
            again = await write(drafts.pairs[0].target, mode, rejected)
            _screen(sheet, _Drafts(again.pairs, drafts.names + again.names), kept)
        if pairs := [pair for pair in kept if pair.target.id == target.id]:
            by_target.append(pairs)
        elif target.id not in sheet.losses:
            sheet.reject(target, "rules", "no_text_passed", rejected[0][1])
    return by_target


async def _write(
    sheet: Worksheet,
    target: Target,
    mode: Mode,
    rejected: Sequence[tuple[str, str]],
    category: Category,
    writer: Model,
    config: BuildConfig,
) -> _Drafts:
    prompt = writer.prompts.render(
        mode, name=target.name, kind=target.kind, several=bool(target.instances), rejected=rejected
    )
    writing = await writer.ask(prompt, sheet.outlining(target), writing_in(mode), config.writer.sampling)
    answer, scene = writing.answer, sheet.scene
    if isinstance(answer, Declined):
        sheet.reject(target, "generate", answer.decline, writing.reasoning)
        return _Drafts()
    named = replace(target, name=target.name or bare_text(answer.object_name))
    pairs = [
        Pair(
            id=pair_id(scene.photo, named, mode, text := bare_text(draft.text)),
            photo=scene.photo,
            split=scene.split,
            target=named,
            mode=mode,
            text=text,
            referring=named.name if mentions_outline(answer.referring) else answer.referring or named.name,
            reasoning=draft.analysis or writing.reasoning,
            writer=writer.config.name,
            prompts=(*category.prompts, prompt.tag),
        )
        for draft in answer.drafts
    ]
    return _Drafts(pairs, (named.name, *named.synonyms, answer.object_name, *answer.synonyms))


def _screen(sheet: Worksheet, drafts: _Drafts, kept: list[Pair]) -> list[tuple[str, str]]:
    """Add the good drafts to `kept`, and return the text and fault of the others."""
    rejected = []
    for pair in drafts.pairs:
        siblings = [each for each in kept if each.target.id == pair.target.id]
        if fault := find_fault(pair, drafts.names, (each.text for each in kept)):
            rejected.append((pair.text, fault.detail))
            # An exact repeat has its original's id: it is the same pair, and is counted once.
            if all(pair.id != each.id for each in siblings):
                sheet.reject(pair, "rules", *fault)
        elif len(siblings) < MODES[pair.mode].drafts[1]:
            kept.append(pair)
            sheet.losses.pop(pair.id, None)
        else:
            sheet.reject(pair, "rules", "surplus", "the target has enough pairs")
    return rejected
