"""Loopback servers that refuse what hosted ones do, in the shape that their docs and users' reports give.

Each one that takes a request answers it as the scripted server does.
"""

import json

from aiohttp import web

from tests.support.endpoint import Call, Endpoint, chat

BASIC = {"model", "messages", "response_format", "temperature", "top_p", "presence_penalty", "max_tokens"}


def error(message, status=400, **fields):
    return web.json_response({"error": {"message": message, **fields}}, status=status)


class Provider(Endpoint):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.refused = 0

    def refusal(self, body):
        return None

    def listing(self):
        return {"data": [{"id": name} for name in self.models]}

    def answer(self, text):
        return chat(text)

    async def _models(self, request):
        listing = self.listing()
        return web.Response(status=404) if listing is None else web.json_response(listing)

    async def _chat(self, request):
        body = await request.json()
        if (refusal := self.refusal(body)) is not None:
            self.refused += 1
            return refusal
        self.calls.append(Call(body, request.headers.get("Authorization")))
        reply = await self.script.reply(Call(_as_the_model_reads_it(body), None))
        return reply if isinstance(reply, web.StreamResponse) else self.answer(json.dumps(reply))


def _as_the_model_reads_it(body):
    if "json_schema" in body.get("response_format", {}):
        return body
    schema = json.loads(body["messages"][0]["content"].rpartition("\n")[2])
    return body | {"response_format": {"json_schema": {"schema": schema}}}


class Gpt4(Provider):
    def refusal(self, body):
        if unknown := sorted(body.keys() - BASIC - {"seed", "max_completion_tokens"}):
            plural = "s" * (len(unknown) > 1)
            return error(f"Unrecognized request argument{plural} supplied: {', '.join(unknown)}")
        return None


class Gpt5(Provider):
    """It names one fault at a time."""

    def refusal(self, body):
        for name in body.keys() - BASIC - {"seed", "max_completion_tokens", "reasoning_effort"}:
            return error(f"Unknown parameter: '{name}'.", param=name, code="unknown_parameter")
        for name in sorted(body.keys() & {"max_tokens", "top_p", "presence_penalty"}):
            advice = " Use 'max_completion_tokens' instead." * (name == "max_tokens")
            message = f"Unsupported parameter: '{name}' is not supported with this model.{advice}"
            return error(message, param=name, code="unsupported_parameter")
        if (value := body.get("temperature", 1)) != 1:
            return error(f"Unsupported value: 'temperature' does not support {value} with this model.")
        return None


class Gemini(Provider):
    def listing(self):
        return {"data": [{"id": f"models/{name}"} for name in self.models]}

    def refusal(self, body):
        unknown = body.keys() - BASIC
        lines = [
            f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.' for name in unknown
        ]
        if not lines and body.get("presence_penalty"):
            lines = [f"Penalty is not enabled for models/{body['model']}"]
        fault = {"code": 400, "message": "\n".join(lines), "status": "INVALID_ARGUMENT"}
        return web.json_response([{"error": fault}], status=400) if lines else None


class Mistral(Provider):
    def refusal(self, body):
        faults = [
            {"type": "extra_forbidden", "loc": ["body", name], "input": body[name]}
            for name in body.keys() - BASIC - {"random_seed"}
        ]
        return web.json_response({"detail": faults}, status=422) if faults else None


class Sglang(Provider):
    def refusal(self, body):
        return error("top_k must be -1 (disable) or at least 1, got 0.") if body.get("top_k") == 0 else None


class JsonModeOnly(Provider):
    """As DeepSeek, and most of DashScope's models."""

    def refusal(self, body):
        if body.get("response_format", {}).get("type") == "json_schema":
            return error("This response_format type is unavailable now")
        return None


class TextOnly(Provider):
    """It has no JSON mode and no reasoning parser, and its model likes Markdown."""

    def refusal(self, body):
        return error("The response_format parameter is unsupported.") if "response_format" in body else None

    def answer(self, text):
        return chat(f'<think>\nI might say {{"a": 1}}.\n</think>\n\nHere it is:\n```json\n{text}\n```')
