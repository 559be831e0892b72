"""The verifier's verdicts on the pairs that the blind reading has not settled."""

from collections.abc import Sequence

from msgspec.structs import replace

from ocsod.core.concurrency import gather
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.records import BARRED, Pair
from ocsod.schemas.replies import judgements_of
from ocsod.tasks.annotation.marks import in_terms_of_the_mask
from ocsod.tasks.annotation.pictures import OutlinedPhoto
from ocsod.tasks.annotation.targets import by_target
from ocsod.tasks.annotation.worksheet import Worksheet
from ocsod.vlm.model import Model


async def verify(sheet: Worksheet, pairs: Sequence[Pair], verifier: Model, config: BuildConfig) -> list[Pair]:
    """Return the pairs, with a verdict on each one that needs it. Those of a call that fails are lost."""
    checked = {pair.id: pair for pair in pairs}

    async def one_target(asked: Sequence[Pair]) -> None:
        try:
            checked.update((pair.id, pair) for pair in await judge(sheet, asked, verifier, config))
        except ItemError as error:
            sheet.fail(asked[0].target, "verify", error)
            for pair in asked:
                sheet.fail(checked.pop(pair.id), "verify", error)

    await gather(map(one_target, by_target(pair for pair in pairs if needs_verifier(pair, config))))
    return list(checked.values())


def needs_verifier(pair: Pair, config: BuildConfig) -> bool:
    """A mask that a model made from a box fits that box however bad it is, so a reading cannot pass it."""
    if pair.reading and pair.reading.fault in BARRED:
        return False
    return (
        config.annotation.verify_all or not pair.found_blind or pair.split == "test" or pair.target.model_made
    )


async def judge(sheet: Worksheet, pairs: Sequence[Pair], verifier: Model, config: BuildConfig) -> list[Pair]:
    """Make one call for pairs of one target. Planted errors come this way too, so that they look the same."""
    target, mode = pairs[0].target, pairs[0].spec
    prompt = verifier.prompts.render(
        "verify",
        name=target.name,
        mode=mode.name,
        text_name=mode.text_name,
        texts=[pair.text for pair in pairs],
        readings=[pair.reading for pair in pairs],
    )
    picture = OutlinedPhoto(sheet.canvas, target.mask)
    reply = await verifier.ask(prompt, picture, judgements_of(len(pairs)), config.verifier.sampling)
    return [
        replace(
            pair,
            prompts=(*pair.prompts, prompt.tag),
            verdict=judgement.verdict,
            verifier=verifier.config.public_name,
            verifier_reasoning=in_terms_of_the_mask(judgement.reasoning),
        )
        for pair, judgement in zip(pairs, reply.judgements, strict=True)
    ]
