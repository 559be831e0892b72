import pytest

from ocsod.schemas import replies

REPLIES = [
    replies.analysis_of(3),
    replies.writing_in("intent"),
    replies.writing_in("preference"),
    replies.judgements_of(2),
    replies.judgements_of(4),
]
BOUNDS = {"string": {"maxLength", "enum"}, "array": {"maxItems"}, "integer": {"maximum"}}


def nodes(schema):
    yield schema
    for child in [*schema.get("properties", {}).values(), *schema.get("anyOf", [])]:
        yield from nodes(child)
    if "items" in schema:
        yield from nodes(schema["items"])


@pytest.mark.parametrize("reply", REPLIES)
def test_no_reply_can_run_on(reply):
    for node in nodes(replies.json_schema(reply)):
        if node.get("type") == "object":
            assert node["additionalProperties"] is False
        elif "anyOf" not in node:
            assert BOUNDS[node["type"]] & node.keys(), node
