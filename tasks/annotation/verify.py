"""The verifier's word on a target's pairs."""

from collections.abc import Sequence

from msgspec.structs import replace

from ocsod.core.concurrency import gather
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.records import Pair, Target
from ocsod.schemas.replies import choice_among, judgements_of
from ocsod.tasks.annotation.worksheet import Worksheet
from ocsod.vlm.model import Model


async def verify(sheet: Worksheet, pairs: Sequence[Pair], verifier: Model, config: BuildConfig) -> list[Pair]:
    try:
        judged = await judge(sheet, pairs, verifier, config)
    except ItemError as error:
        targets = [each for each in sheet.scene.targets if each.id in pairs[0].target.ids]
        lost: list[Target | Pair] = [*targets, *pairs]
        for item in lost:
            sheet.fail(item, "verify", error)
        return []
    if config.annotation.blind_check:
        return await gather(_check_blind(sheet, pair, verifier, config) for pair in judged)
    return judged


async def judge(sheet: Worksheet, pairs: Sequence[Pair], verifier: Model, config: BuildConfig) -> list[Pair]:
    """One call for all the pairs of one target. Plants take this same way, so nothing gives them away."""
    target, texts = pairs[0].target, [pair.text for pair in pairs]
    prompt = verifier.prompts.render("verify", name=target.name, mode=pairs[0].mode, texts=texts)
    view, sampling = sheet.outlining(target), config.verifier.sampling
    reply = await verifier.ask(prompt, view, judgements_of(len(pairs)), sampling)
    return [
        replace(
            pair,
            prompts=(*pair.prompts, prompt.tag),
            verdict=judgement.verdict,
            verifier=verifier.config.name,
            verifier_reasoning=judgement.reasoning,
        )
        for pair, judgement in zip(pairs, reply.judgements, strict=True)
    ]


async def _check_blind(sheet: Worksheet, pair: Pair, verifier: Model, config: BuildConfig) -> Pair:
    """Show the numbered candidates and the instruction alone, and see whether the target is picked."""
    wanted = set(pair.target.ids)
    candidates = (
        sheet.candidates("object", "part") if pair.target.kind == "part" else sheet.candidates("object")
    )
    candidates += [each for each in sheet.scene.targets if each.id in wanted and each not in candidates]
    if pair.verdict != "valid" or len(candidates) < 2:
        return pair
    names = [candidate.name for candidate in candidates]
    prompt = verifier.prompts.render("locate", candidates=names, instruction=pair.instruction)
    view, sampling = sheet.numbering(candidates), config.verifier.sampling
    try:
        picked = (await verifier.ask(prompt, view, choice_among(len(candidates)), sampling)).numbers
    except ItemError:
        picked = []  # A check that gave no answer has not found the target, and a person will look.
    found = {candidates[number - 1].id for number in picked} == wanted
    return replace(pair, prompts=(*pair.prompts, prompt.tag), found_blind=found)
