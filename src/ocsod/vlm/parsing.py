"""Reading a reply, also from a server that holds its model to no grammar."""

import json

from pydantic import ValidationError

from ocsod.schemas.errors import ItemError
from ocsod.schemas.replies import R
from ocsod.vlm.backend import Completion

THINKING_STARTS = "<think>"
THINKING_ENDS = "</think>"


def split_thinking(text: str) -> tuple[str, str]:
    """Split a server's text into the thinking and the answer. The opening tag may have been in the prompt."""
    start = text.lstrip()
    if start.startswith("{") or not (start.startswith(THINKING_STARTS) or THINKING_ENDS in text):
        return "", text
    thinking, _, answer = start.removeprefix(THINKING_STARTS).partition(THINKING_ENDS)
    return thinking.strip(), answer.strip()


def parse(completion: Completion, reply: type[R]) -> R:
    """The JSON object may have a code fence or words around it. A text with two objects is refused."""
    text = completion.text
    if completion.finish_reason != "stop":
        raise ItemError(
            "cut_off",
            f"the reply ended with '{completion.finish_reason}' after {completion.completion_tokens} tokens; "
            "see sampling.max_tokens and sampling.thinking_token_budget",
        )
    if completion.thinking and not text:
        raise ItemError("unparsable", "the reply is all reasoning; serve Instruct with no --reasoning-parser")
    try:
        # xgrammar lets a raw tab into a string, which strict JSON does not allow.
        return reply.model_validate(json.loads(text[text.find("{") : text.rfind("}") + 1], strict=False))
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "the reply"
        raise ItemError("unparsable", f"{place}: {fault['msg']}") from None
    except (ValueError, RecursionError):
        raise ItemError("unparsable", "the reply is not one JSON object") from None
