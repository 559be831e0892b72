"""A model that calls everything valid must not be able to certify a dataset."""

from collections.abc import Sequence
from itertools import count

from msgspec.structs import replace

from ocsod.core.concurrency import gather
from ocsod.core.progress import Progress
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.summary import Proof, Rate
from ocsod.tasks.annotation.plants import Plant
from ocsod.tasks.annotation.verify import judge
from ocsod.tasks.annotation.worksheet import Worksheet
from ocsod.vlm.model import Model


async def prove(
    plants: Sequence[Plant], passed: Rate, verifier: Model, config: BuildConfig, progress: Progress
) -> Proof:
    """`passed` is the share of the real pairs that the verifier called valid."""
    done = count(1)

    async def caught(plant: Plant) -> bool | None:
        """`uncertain` is a catch, since it keeps a pair out of the release. A failed call is no evidence."""
        try:
            judged = await judge(Worksheet(plant.scene), plant.pairs, verifier, config)
        except ItemError:
            return None
        finally:
            progress("Testing the verifier", next(done), len(plants))
        return judged[plant.position].verdict != "valid"

    catches = await gather(caught(plant) for plant in plants)

    def rate(*kinds: str) -> Rate:
        results = [catch for plant, catch in zip(plants, catches, strict=True) if plant.kind in kinds]
        return Rate(results.count(True), len(results) - results.count(None))

    wrong, bar = rate("wrong_object", "stand_in"), config.proof
    proof = Proof(verifier.config.name, wrong, rate("stand_in").total, rate("ambiguous"), passed, None)
    if passed.hits < bar.min_valid_rate * passed.total:
        return replace(proof, fault="rejects_nearly_everything")
    if wrong.total < bar.min_plants:
        return replace(proof, fault="too_few_plants")
    if wrong.interval[0] < bar.min_catch_rate:
        return replace(proof, fault="misses_plants")
    if verifier.config.prompt_set == "compact":
        return replace(proof, fault="compact_prompts")
    return proof
