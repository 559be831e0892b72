"""Every prompt of a set, with the reply that it asks for."""

from ocsod.prompts import Prompts
from ocsod.schemas.replies import analysis_of, choice_among, json_schema, judgements_of, writing_in


def every_prompt(prompt_set, name="mug"):
    """Yields a prompt, its grammar and its reply type."""
    prompts, names = Prompts(prompt_set), [name, "spoon"]
    target = {"name": name, "kind": "object", "several": False, "rejected": []}
    cases = [
        ("categorize", {"candidates": names}, analysis_of(2)),
        ("categorize", {"candidates": []}, analysis_of(0)),
        ("verify", {"name": name, "mode": "intent", "texts": ["I am thirsty"] * 3}, judgements_of(3)),
        ("verify", {"name": name, "mode": "preference", "texts": ["A barista"] * 2}, judgements_of(2)),
        ("verify", {"name": name, "mode": "free_viewing", "texts": [""]}, judgements_of(1)),
        ("locate", {"candidates": names, "instruction": "I am thirsty."}, choice_among(2)),
    ]
    for mode in ("intent", "preference"):
        for change in ({}, {"name": "", "kind": "saliency"}, {"rejected": [("I want a mug", "it says so")]}):
            cases.append((mode, target | change, writing_in(mode)))
    cases.append(("intent", target | {"name": f"{name} handle", "kind": "part"}, writing_in("intent")))
    for template, variables, reply in cases:
        prompt = prompts.render(template, **variables)
        yield prompt, prompt.schema or json_schema(reply), reply
