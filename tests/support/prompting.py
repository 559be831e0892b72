"""Every prompt of a set, with the reply that it asks for."""

from ocsod.prompts import EXAMPLES, Prompts
from ocsod.schemas.modes import MODES
from ocsod.schemas.reading import Searches, readings_of
from ocsod.schemas.replies import analysis_of, json_schema, judgements_of, writing_in


class Blank:
    """A picture for a server that does not look."""

    photo_id = "photo"

    def identity(self, side):
        return "photo", side

    async def jpeg(self, side):
        return b""


def judged(name, mode, texts):
    readings = [None] * len(texts)
    return {
        "name": name,
        "mode": mode,
        "text_name": MODES[mode].text_name,
        "texts": texts,
        "readings": readings,
    }


def every_prompt(prompt_set, name="mug"):
    """Yields a prompt, its grammar and its reply type."""
    prompts, names = Prompts(prompt_set), [name, "spoon"]
    target = {"name": name, "kind": "object", "several": False, "look_alikes": 0, "rejected": []}
    cases = [
        ("categorize", {"candidates": names}, analysis_of(2)),
        ("categorize", {"candidates": []}, analysis_of(0)),
        ("verify", judged(name, "intent", ["I am thirsty"] * 3), judgements_of(3)),
        ("verify", judged(name, "preference", ["A barista"] * 2), judgements_of(2)),
        ("verify", judged(name, "free_viewing", [""]), judgements_of(1)),
    ]
    if prompt_set == "full":
        cases.append(("read", {"observers": [("intent", "I am thirsty"), ("", "")]}, readings_of(2)))
        cases.append(("search", EXAMPLES["search"], Searches))
    for mode in ("intent", "preference"):
        for change in ({}, {"name": "", "kind": "saliency"}, {"rejected": [("I want a mug", "it says so")]}):
            cases.append((mode, target | change, writing_in(MODES[mode])))
    cases.append(("intent", target | {"name": f"{name} handle", "kind": "part"}, writing_in(MODES["intent"])))
    for template, variables, reply in cases:
        prompt = prompts.render(template, **variables)
        yield prompt, prompt.schema or json_schema(reply), reply
