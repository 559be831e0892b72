"""Deciding which categories are worth an instruction. The config's rules override the built-in ones."""

import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files

from ocsod.schemas.config.sources import FilterConfig
from ocsod.schemas.errors import OcsodError
from ocsod.tasks.ingest.categories import SourceCategory, normal_name, plain_name


@cache
def packaged_rules() -> dict[str, bool]:
    """Whether to keep each category that has a rule, by its plain name."""
    table = tomllib.loads(files(__package__).joinpath("rules.toml").read_text(encoding="utf-8"))
    rules = dict.fromkeys(map(plain_name, table["objects"]["drop"]), False)
    for whole, verdicts in table["parts"].items():
        for verdict, parts in verdicts.items():
            rules.update((plain_name(f"{whole}:{part}"), verdict == "keep") for part in parts)
    return rules


class CategoryRules:
    def __init__(self, config: FilterConfig) -> None:
        keep, drop = set(map(normal_name, config.keep)), set(map(normal_name, config.drop))
        if both := keep & drop:
            raise OcsodError(f"'{min(both)}' is in both filter.keep and filter.drop. Take it out of one.")
        # A whole name beats a pattern, a longer pattern a shorter one, and at a tie `drop` wins.
        self._overrides = sorted(
            ((pattern, pattern in keep) for pattern in keep | drop),
            key=lambda rule: ("*" in rule[0], -len(rule[0]), rule[1]),
        )
        self._objections: dict[tuple[str, ...], str | None] = {}

    def objection(self, category: SourceCategory) -> str | None:
        """Say which rule drops the category, or return None if it is kept."""
        if category.rule_names not in self._objections:
            self._objections[category.rule_names] = self._look_up(category.rule_names)
        return self._objections[category.rule_names]

    def misspelt(self, categories: Iterable[SourceCategory]) -> list[str]:
        """Return a warning for each rule of the config that matches no known category."""
        names = {name for category in categories for name in category.rule_names} | packaged_rules().keys()
        return [
            f"The filter's rule '{pattern}' matches no category; the nearest is "
            f"'{get_close_matches(pattern, sorted(names), n=1, cutoff=0)[0]}'."
            for pattern, _ in self._overrides
            if plain_name(pattern) not in packaged_rules()
            and not any(fnmatchcase(name, pattern) for name in names)
        ]

    def _look_up(self, names: tuple[str, ...]) -> str | None:
        for pattern, keep in self._overrides:
            if any(fnmatchcase(name, pattern) for name in names):
                return None if keep else f"filter.drop has '{pattern}'."
        if packaged_rules().get(names[-1], True):
            return None
        return f"A built-in rule drops '{names[-1]}'. Add it to filter.keep to keep it."
