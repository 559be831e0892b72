"""Choosing the photos that a token budget pays for, so that they are finished and the proof is paid too."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property

from ocsod.schemas.config import BuildConfig
from ocsod.schemas.hashing import stable_random
from ocsod.schemas.records import Scene
from ocsod.tasks.annotation.estimate import (
    STEPS,
    CallCost,
    CallCosts,
    Step,
    calls_left,
    mean_costs,
    plant_calls,
    step_of,
    stored_measurements,
)
from ocsod.vlm.budget import TokenBudget
from ocsod.vlm.context import likely_prompt_tokens
from ocsod.vlm.meter import Meter

_FIRST_ROUND, _GROWTH = 4, 4
"""The rounds begin small, so that the costs are measured before much is staked on them."""
_PROOF_MARGIN = 1.25

Work = Callable[[Sequence[Scene]], Awaitable[None]]


class Spending:
    """A photo is finished if stored replies answer all of its calls.

    So a second run with a budget of 0 finds the same photos, plants the same errors, and has the same proof.
    If the meter has no budget, all work is simply done.
    """

    def __init__(self, meter: Meter, config: BuildConfig, scenes: Sequence[Scene]) -> None:
        self._meter, self._config, self._scenes = meter, config, scenes
        self._budget = meter.budget or TokenBudget(0)
        self.unfinished: dict[str, list[str]] = {}
        """For each photo that was left, the prompts of the calls that it lacks first."""
        self.unpaid_plants: dict[Step, int] = {}
        self._owed: dict[str, int] = {}
        """For each photo that this run has paid to write, the verifier's calls that it still needs."""
        self._untested: set[Step] = {"read", "verify"}
        """The steps whose planted errors are still to be paid for."""
        self._paid: set[str] = set()
        self._begun: set[str] = set()

    @property
    def is_cut_short(self) -> bool:
        return bool(self.unfinished) or any(self.unpaid_plants.values())

    async def run(
        self, scenes: Sequence[Scene], work: Work, try_verifier: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        """Do the work with stored replies alone. Then do it again, in rounds, for the photos that fit.

        A photo that an earlier stage left is left here too, or a second run would test the reader on it.
        `try_verifier` makes a few of the verifier's calls early, since their cost decides what is kept back.
        """
        if self._meter.budget is None:
            await work(scenes)
            return
        waiting = [scene for scene in scenes if scene.photo.id not in self.unfinished]
        self._budget.pay_for(())
        await self._round(waiting, work)
        waiting = [scene for scene in waiting if scene.photo.id in self.unfinished]
        waiting.sort(key=self._place)
        size = _FIRST_ROUND
        while waiting and self._budget.spent < self._budget.limit:
            if try_verifier and "verify" not in self._measured():
                self._budget.pay_for(None)
                await try_verifier()
            chosen, kept_back = self._affordable(waiting[:size])
            if not chosen:
                break
            self._paid |= (photos := {scene.photo.id for scene in chosen})
            self._budget.pay_for(photos, kept_back)
            await self._round(chosen, work)
            waiting, size = waiting[len(chosen) :], size * _GROWTH

    def is_paid_for(self, scene: Scene) -> bool:
        """Return whether the round has refused no call for this photo."""
        return scene.photo.id not in self._budget.refused

    def owe(self, scene: Scene, verifier_calls: int) -> None:
        if scene.photo.id in self._paid:
            self._owed[scene.photo.id] = verifier_calls

    @contextmanager
    def testing(self, step: Step) -> Iterator[None]:
        """Let planted errors spend what was kept back for them."""
        self._untested.discard(step)
        self._budget.pay_for(None)
        yield
        self.unpaid_plants[step] = sum(map(len, self._budget.refused.values()))

    @cached_property
    def _costs(self) -> CallCosts:
        return CallCosts(self._config, self._scenes)

    @cached_property
    def _previewed(self) -> dict[Step, CallCost]:
        return found.costs if (found := stored_measurements(self._config)) else {}

    def _measured(self) -> dict[Step, CallCost]:
        return self._previewed | mean_costs(self._meter.usage())

    def _place(self, scene: Scene) -> tuple[int, float]:
        """Photos come in random order, except that those with the most steps paid for come first."""
        lacking = step_of(self.unfinished[scene.photo.id][0])
        return -STEPS.index(lacking), stable_random(self._config.seed, "sample", scene.photo.id)

    async def _round(self, scenes: Sequence[Scene], work: Work) -> None:
        await work(scenes)
        for scene in scenes:
            if refused := self._budget.refused.get(photo := scene.photo.id):
                self.unfinished[photo] = refused
                self._owed.pop(photo, None)
            else:
                self.unfinished.pop(photo, None)
                self._begun |= {photo} if scene.targets else set()

    def _affordable(self, scenes: Sequence[Scene]) -> tuple[Sequence[Scene], int]:
        """Return the first photos that fit if each takes its most calls, and what the proof then needs."""
        measured = self._measured()
        costs = {step: sum(cost) for step, cost in self._costs.given(measured).items()}

        def tokens(calls: Mapping[Step, float]) -> float:
            return sum(count * costs[step] for step, count in calls.items())

        left, photos = float(self._budget.limit - self._budget.spent), len(self._begun)
        # A photo that was begun is never kept waiting for the sake of what the others are owed.
        if scenes[0].photo.id not in self._begun:
            left -= tokens({"verify": sum(self._owed.values())})
        count = kept_back = 0
        for scene in scenes:
            calls = calls_left(scene, self.unfinished[scene.photo.id], self._config)
            left -= tokens({step: most for step, (_, most) in calls.items()})
            photos += scene.photo.id not in self._begun
            plants = plant_calls(photos, self._config)
            proof = round(_PROOF_MARGIN * tokens({step: plants[step] for step in self._untested}))
            # The last planted error must still find room for its longest reply.
            proof += self._longest_call(costs) if proof else 0
            if left < proof:
                break
            count, kept_back = count + 1, proof
        # Guesses alone must not refuse a whole build, so the first photo is tried.
        return scenes[: count or not (measured or self._paid)], kept_back

    def _longest_call(self, costs: Mapping[Step, float]) -> int:
        config = self._config
        role, cost = (config.writer, costs["read"]) if config.until else (config.verifier, costs["verify"])
        return role.sampling.max_tokens + 2 * likely_prompt_tokens(role, "") + round(2 * cost)
