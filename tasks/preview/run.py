"""Run `ocsod preview`: try each config on the first photos, and write the page."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ocsod.core.configuration import load_config
from ocsod.core.progress import Progress
from ocsod.core.workspace import Workspace
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.errors import OcsodError
from ocsod.tasks.annotation.estimate import (
    CallCount,
    Estimate,
    estimate,
    plant_calls,
    store_measurements,
    stored_measurements,
)
from ocsod.tasks.intake import FirstScenes, SceneMaker, check_sources
from ocsod.tasks.preview.page import Column, write_preview
from ocsod.tasks.preview.trial import Trial, run_trial
from ocsod.vlm.roles import check_models

_COMPARED = {"writer", "verifier", "annotation", "modes", "language"}
"""The rest of a config chooses the photos and the targets, which both sides must share."""


@dataclass(frozen=True)
class PreviewResult:
    columns: list[Column]
    photos: int
    """About how many photos of the whole build have a target."""


def preview(configs: Mapping[str, BuildConfig], photos: int, progress: Progress) -> PreviewResult:
    """`configs` has the workspace's own config under its name, and then any that it is compared with."""
    configs = {name: config.model_copy(update={"max_tokens": None}) for name, config in configs.items()}
    main = next(iter(configs.values()))
    if main.pseudo_labels_only:
        raise OcsodError("A preview shows what the models make of photos, so unset pseudo_labels_only.")
    check_sources(main)
    workspace = Workspace(main.workspace)
    with workspace.locked():
        for config in configs.values():
            asyncio.run(check_models(config))
        first = SceneMaker(main, progress, preview=True).first_scenes(photos)
        columns = []
        for name, config in configs.items():
            trial = asyncio.run(run_trial(first.scenes, config, progress, main=config is main))
            columns.append(Column(name, trial, _whole_build(trial, first), _differences(config, configs)))
        result = PreviewResult(columns, round(sum(first.weights.values())))
        write_preview(workspace.preview, columns, first.outcomes, result.photos)
    return result


def _whole_build(trial: Trial, first: FirstScenes) -> Estimate:
    config, photos = trial.config, sum(first.weights.values())
    measured = trial.measurements(first.weights, first.usage, stored_measurements(config))
    if measured.costs or measured.seconds:
        store_measurements(config, measured)
    calls = CallCount()
    calls.add("list_objects", first.unlabelled, first.unlabelled)
    for step, mean in measured.calls_per_photo.items():
        calls.add(step, photos * mean, photos * mean)
    for step, plants in plant_calls(photos, config).items():
        calls.add(step, plants, plants)
    return estimate(calls, config, first.scenes, {}, measured)


def compared_with(first: BuildConfig, path: Path) -> BuildConfig:
    """Return the first config with the prompts and models of the file at `path`.

    A file with no sources is a list of changes to the first. A file with sources is a whole config.
    """
    second = load_config(path, {}, first.model_dump(include=_COMPARED, exclude_unset=True))
    if second.sources:  # The first one's servers may have come from flags, which then serve both.
        servers = {role: {"endpoints": getattr(first, role).endpoints} for role in ("writer", "verifier")}
        second = load_config(path, {}, servers)
    elif others := second.model_fields_set - _COMPARED:
        raise OcsodError(
            f"{path} sets {', '.join(sorted(others))}, but both sides of a preview share their photos and "
            f"targets. It can change {', '.join(sorted(_COMPARED))}."
        )
    config = first.model_copy(update={name: getattr(second, name) for name in _COMPARED})
    if _settings(config) == _settings(first):
        raise OcsodError(
            f"The two configs do not differ in any of {', '.join(sorted(_COMPARED))}, so there is nothing to "
            "compare."
        )
    return config


def _differences(config: BuildConfig, configs: Mapping[str, BuildConfig]) -> Sequence[str]:
    """List the config's value of each setting on which the configs differ."""
    own, every = _settings(config), list(map(_settings, configs.values()))
    keys = dict.fromkeys(key for each in every for key in each)
    return [
        f"{key} = {own[key]}" if own.get(key) is not None else f"{key} is not set"
        for key in keys
        if any(each.get(key) != own.get(key) for each in every)
    ]


def _settings(config: BuildConfig) -> dict[str, object]:
    def flat(table: Mapping[str, Any], prefix: str) -> dict[str, object]:
        found: dict[str, object] = {}
        for key, value in table.items():
            found |= flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        return found

    return flat(config.model_dump(mode="json", include=_COMPARED), "")
