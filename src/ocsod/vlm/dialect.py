"""Writing a request in the way that one server takes it, which is learned from that server's refusals.

Each parameter has a list of forms, and the last form leaves it out. When a refusal names a parameter, calls
go on with its next form. A server may take a parameter with one value and not with another, so each value is
learned by itself. None of this is part of a stored reply's key.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from pybase64 import b64encode

from ocsod.core.progress import log
from ocsod.vlm.backend import Request

_OTHER_NAMES = {"max_tokens": "max_completion_tokens", "seed": "random_seed"}
_WORDS_IN_A_REFUSAL = {
    "response_format": r"response[_ ]?format|\w*schema|json[_ ](object|mode)|structured[_ ]outputs?|grammar",
    "presence_penalty": r"(presence_?)?penalty",
}
_ECHO = re.compile(r"""['"]input\\*['"]: ?\{""")
"""From here on, a validation error of pydantic may repeat the whole request, and so name every parameter."""


@dataclass(frozen=True)
class _Form:
    fields: dict[str, Any]
    """What this form adds to the request's body."""
    change: str = ""
    """How it differs from the first form, for the user."""


class _Parameter(NamedTuple):
    """One parameter of one request, in the form that is sent."""

    name: str
    key: str
    """Stands for the name and the value."""
    position: int
    """The form's place in the list of forms."""
    form: _Form

    def is_named_in(self, refusal: str) -> bool:
        words = _WORDS_IN_A_REFUSAL.get(self.name) or "|".join(self.form.fields).replace("_", "[_ ]?")
        return bool(self.form.fields and re.search(rf"\b({words})\b", refusal, re.IGNORECASE))


@dataclass(frozen=True)
class Wording:
    """A request as it is sent."""

    body: bytes
    parameters: list[_Parameter]


class Dialect:
    def __init__(self, model: str) -> None:
        self._model = model
        self._positions: dict[str, int] = {}
        self._taken: set[tuple[str, int]] = set()
        """The forms that the server has answered. A later refusal that names one is that request's fault."""
        self._told = {""}
        self._last_refusal = ""

    def word(self, request: Request) -> Wording:
        parameters, fields = [], dict[str, Any]()
        for name, key, forms in _forms(request):
            position = self._positions.get(key, 0)
            if name not in request.omit and name not in request.extra_body:
                parameters.append(_Parameter(name, key, position, forms[position]))
                fields |= forms[position].fields
        if "json_schema" not in fields.get("response_format", ()):
            request = request.with_schema_in_prompt()
        chat = {"model": self._model, "messages": _messages(request)}
        return Wording(msgspec.json.encode(chat | fields | request.extra_body), parameters)

    def learn_from_refusal(self, sent: Wording, refusal: str) -> bool:
        """Return whether the request now has another wording to try."""
        complaint = _ECHO.split(refusal)[0]
        doubtful = (each for each in sent.parameters if (each.key, each.position) not in self._taken)
        named = [each for each in doubtful if each.is_named_in(complaint)]
        # Some servers take only one of temperature and top_p, and temperature matters more.
        for each in [each for each in named if each.name != "temperature"] or named:
            self._positions[each.key] = max(self._positions.get(each.key, 0), each.position + 1)
            self._last_refusal = refusal
        return bool(named)

    def learn_from_answer(self, sent: Wording) -> None:
        self._taken.update((each.key, each.position) for each in sent.parameters)
        if changes := [each.form.change for each in sent.parameters if each.form.change not in self._told]:
            self._told.update(changes)
            log.print(
                f"The server of {self._model} refuses some parameters, so its calls go on "
                f"{', '.join(changes)}. Its last refusal was: {self._last_refusal[:200]}"
            )


def _messages(request: Request) -> list[dict[str, Any]]:
    """Return an OpenAI-style chat. The parts that calls share come first, for the prefix cache."""
    # Base64 needs no escaping, and it is most of the request.
    url = msgspec.Raw(b'"data:image/jpeg;base64,%b"' % b64encode(request.image))
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": request.question}]
    return [{"role": "system", "content": request.instructions}, {"role": "user", "content": content}]


def _forms(request: Request) -> Iterator[tuple[str, str, list[_Form]]]:
    """Yield the name, the key and the forms of each parameter."""
    for name, value in request.sampling.model_dump(exclude_none=True).items():
        yield name, f"{name}={value}", _forms_of_value(name, value)
    yield "seed", "seed", _forms_of_value("seed", request.seed)
    schema = msgspec.json.encode(request.schema)
    yield "response_format", schema.decode(), _forms_of_schema(schema)


@lru_cache(typed=True)
def _forms_of_value(name: str, value: float) -> list[_Form]:
    others = []
    if other := _OTHER_NAMES.get(name):
        others = [_Form({other: value}, f"with {other} for {name}")]
    elif (name, value) == ("top_k", 0):
        # Without top_k, a server would use the model's own, which is 20 for Qwen3-VL.
        others = [_Form({name: -1}, "with -1 for a top_k of 0")]
    return [_Form({name: value}), *others, _Form({}, f"without {name}")]


@lru_cache
def _forms_of_schema(schema: bytes) -> list[_Form]:
    def json_schema(**options: bool) -> dict[str, Any]:
        named = {"name": "reply", "schema": msgspec.Raw(schema), **options}
        return {"response_format": {"type": "json_schema", "json_schema": named}}

    return [
        _Form(json_schema(strict=True)),
        _Form(json_schema(), "with a schema that is not strict"),
        _Form({"response_format": {"type": "json_object"}}, "with the schema in the prompt"),
        _Form({}, "with the schema in the prompt"),
    ]
