"""The method: a first prediction, then Perceive-Reflect-Adjust."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ocsod.agent.asking import prediction_prompt, reflection_prompt
from ocsod.agent.subject import Marked, Subject
from ocsod.schemas.agent import Found, Prediction, Reflection, in_pixels
from ocsod.schemas.config.agent import AgentConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Mask
from ocsod.schemas.modes import Mode
from ocsod.vlm.model import Model

FORMAT_VERSION = 1
"""Of a trace's record."""

Ending = Literal["finished", "unchanged", "out_of_rounds", "no_object", "failed"]


@dataclass(frozen=True)
class Round:
    reasoning: str
    objects: Sequence[Found]
    mask: Mask

    def record(self) -> dict[str, Any]:
        size = self.mask.width, self.mask.height
        objects = [found.model_dump() | {"box": in_pixels(found.box, *size)} for found in self.objects]
        return {"reasoning": self.reasoning, "objects": objects, "area_ratio": self.mask.area_ratio}


@dataclass(frozen=True)
class Trace:
    """How the agent answered one instruction."""

    rounds: Sequence[Round]
    """Those that made a mask."""
    ending: Ending
    remark: str = ""
    """The reasoning of the reflection that ended it."""
    failure: ItemError | None = None

    def mask_at(self, k: int) -> Mask | None:
        """What a run of at most `k` rounds gives. None if that run fails."""
        if self.failure and k > len(self.rounds):
            return None
        return self.rounds[:k][-1].mask

    def record(self) -> dict[str, Any]:
        """As plain JSON, without the masks."""
        return {
            "format": FORMAT_VERSION,
            "ending": self.ending,
            "remark": self.remark,
            "failure": self.failure and {"reason": self.failure.reason, "detail": self.failure.detail},
            "rounds": [each.record() for each in self.rounds],
        }


async def find(subject: Subject, mode: Mode, instruction: str, model: Model, config: AgentConfig) -> Trace:
    """Segment what the instruction's observer looks at."""
    sampling = config.model.sampling
    rounds: list[Round] = []
    try:
        prompt = prediction_prompt(model.prompts, mode, instruction)
        first = await model.ask(prompt, Marked(subject), Prediction, sampling)
        rounds.append(Round(first.reasoning, first.objects, await subject.segment(first.objects)))
        if not first.objects:
            return Trace(rounds, "no_object")

        while len(rounds) < config.rounds:
            last = rounds[-1]
            prompt = reflection_prompt(model.prompts, instruction, last.objects)
            reply = await model.ask(prompt, Marked(subject, last.objects, last.mask), Reflection, sampling)
            if reply.answer == "finish":
                return Trace(rounds, "finished", reply.reasoning)
            if {found.box for found in reply.answer} == {found.box for found in last.objects}:
                return Trace(rounds, "unchanged", reply.reasoning)
            rounds.append(Round(reply.reasoning, reply.answer, await subject.segment(reply.answer)))
    except ItemError as error:
        # A new error, since the caught one's traceback would keep the photo's encoding alive.
        return Trace(rounds, "failed", failure=ItemError(error.reason, error.detail))
    return Trace(rounds, "out_of_rounds")
