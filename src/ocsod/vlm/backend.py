"""The interface that the three back ends share."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from ocsod.schemas.config.models import Sampling


@dataclass(frozen=True)
class Request:
    instructions: str
    """The system message, which is the same for every call of one prompt."""
    image: bytes
    """A JPEG, upright and at its final size."""
    question: str
    schema: dict[str, Any]
    sampling: Sampling
    seed: int
    photo: str = ""
    """The photo's id. All calls for a photo go to one replica, which has its picture cached."""
    extra_body: dict[str, Any] = field(default_factory=dict)
    omit: tuple[str, ...] = ()
    """These two are the role's settings of the same name, as one back end may serve both roles."""

    def with_schema_in_prompt(self) -> "Request":
        schema = json.dumps(self.schema, ensure_ascii=False)
        ending = f"\n\nReply with one JSON object and nothing else. It must fit this JSON Schema:\n{schema}"
        return replace(self, instructions=self.instructions.removesuffix(ending) + ending)


@dataclass(frozen=True)
class Completion:
    text: str
    finish_reason: str
    """This is `stop` if the reply is complete."""
    thinking: str = ""
    prompt_tokens: int = 0
    completion_tokens: int = 0


class Backend(Protocol):
    """A way to reach a model. It loads and contacts nothing before `start`."""

    @property
    def capacity(self) -> int:
        """How many calls to keep in flight."""

    @property
    def root(self) -> str:
        """Where a server says that it loaded the model from, once started. It is empty if none says."""

    @property
    def context(self) -> int | None:
        """The most tokens that a prompt and its reply may have together, if that is known once started."""

    async def start(self) -> None:
        """Load the model or check the server. Raises `OcsodError` if it cannot serve."""

    async def complete(self, request: Request) -> Completion:
        """Raises `ItemError` if this request alone is lost, and `OcsodError` if all would be."""

    async def close(self) -> None:
        """Free the connections, or the GPU's memory for the next model."""
