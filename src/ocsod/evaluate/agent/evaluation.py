"""One evaluation, from its settings to the files in its folder."""

import asyncio
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from ocsod.agent.masking import Masker
from ocsod.agent.opening import agent_config, open_model
from ocsod.core.configuration import load_config
from ocsod.core.disk_space import writing_in
from ocsod.core.files import exclusively, recording, replacing
from ocsod.core.progress import Progress
from ocsod.core.workspace import Workspace
from ocsod.evaluate.agent.answers import open_masks, run_agent, score_masks
from ocsod.evaluate.agent.gallery import write_gallery
from ocsod.evaluate.agent.results import (
    ALL,
    FAILED,
    TABLE_STEMS,
    MethodScores,
    ScoredPair,
    figures,
    scoreboards,
)
from ocsod.evaluate.maps import PredictionFolder
from ocsod.evaluate.pairs.records import PairSet, ids_to_score
from ocsod.evaluate.pairs.sets import ReleasePairs, open_pairs
from ocsod.evaluate.scoreboard import Scoreboard, write_tables
from ocsod.schemas.config.agent import AgentConfig, AgentEvaluation
from ocsod.schemas.errors import OcsodError
from ocsod.vlm.store import ReplyStore

PairRecorder = Callable[[ScoredPair], None]


@dataclass(frozen=True)
class AgentResults:
    methods: Sequence[MethodScores]
    boards: Mapping[str, Scoreboard]
    figures: Mapping[str, float]
    out: Path

    @property
    def gallery(self) -> Path:
        return self.out / "gallery.html"

    def require_answers(self) -> None:
        """Raise an error if a method answered nothing, since its scores then mean nothing."""
        for method in self.methods:
            if method.failed[ALL, 1] == method.pairs:
                failure = method.worst(FAILED)[0].trace.failure
                raise OcsodError(f"{method.name} failed on all {method.pairs:,} pairs. One cause: {failure}")


def evaluate(path: Path | None, settings: Mapping[str, Any], progress: Progress) -> AgentResults:
    """Evaluate as the config file `path` says, with `settings` overriding it. A second call resumes."""
    loaded = load_config(path, settings)
    config = loaded.agent.evaluation
    agents = [agent_config(path, settings, m) for m in config.models or ([] if config.masks else [{}])]
    truth = config.release or Workspace(loaded.workspace).release
    selection = open_pairs(truth, config.split, config.modes, config.limit)
    _refuse_out_in_release(out := config.out, selection)
    folders = {str(folder): open_masks(folder, selection) for folder in config.masks}
    if len({folder.name for folder in config.masks}) == len(folders):
        folders = {folder.folder.name: folder for folder in folders.values()}
    _refuse_same_names([*folders, *(agent.model.name for agent in agents)])

    methods: list[MethodScores] = []
    busy = f"Another evaluation is running in {out}. Wait for it, or name another folder with --out."
    with writing_in(out), exclusively(out / "agent.lock", busy):
        with recording(out / "pairs.jsonl") as record:

            def started(name: str, rounds: int | None, folder: PredictionFolder | None) -> PairRecorder:
                methods.append(method := MethodScores(name, rounds))
                stage, done, total = f"Scoring {name}", count(1), len(ids_to_score(selection, folder)[0])
                progress(stage, 0, total)

                def keep(scored: ScoredPair) -> None:
                    method.add(scored)
                    record(scored.record(name))
                    progress(stage, next(done), total)

                return keep

            for name, folder in folders.items():
                keep = started(name, None, folder)
                for scored in score_masks(folder, selection):
                    keep(scored)
            if agents:
                calls = asyncio.run(
                    _run_agents(
                        agents, config, selection, lambda each: started(each.model.name, each.rounds, None)
                    )
                )
                for method, made in zip(methods[len(folders) :], calls, strict=True):
                    method.calls = made
        evaluation = AgentResults(methods, scoreboards(methods), figures(methods), out)
        _write(evaluation)
    return evaluation


async def _run_agents(
    agents: Sequence[AgentConfig],
    config: AgentEvaluation,
    selection: PairSet,
    started: Callable[[AgentConfig], PairRecorder],
) -> list[int]:
    """Check all models first. Then they take turns, since two might not fit this machine's memory.

    Return the number of calls that each one made.
    """
    calls = []
    async with AsyncExitStack() as stack:
        # These files are not named like a build's, so `out` can be a workspace in which a build runs.
        store = stack.enter_context(closing(ReplyStore(config.out / "agent-replies.sqlite")))
        masker = stack.enter_context(closing(Masker(agents[0].segmenter, config.out / "agent-masks.sqlite")))
        models = [await stack.enter_async_context(open_model(a, store, config.retry_failed)) for a in agents]
        masker.check()
        for agent, model in zip(agents, models, strict=True):
            masks = config.out / "agent-masks" / _slug(agent.model.name) if config.save_masks else None
            for earlier in masks.glob("*.png") if masks else ():
                earlier.unlink()
            calls.append(await run_agent(selection, model, masker, agent, masks, started(agent)))
            await model.backend.close()
    return calls


def _write(evaluation: AgentResults) -> None:
    tables = evaluation.out / "tables"
    for stem in TABLE_STEMS:
        if stem in evaluation.boards:
            write_tables(evaluation.boards[stem], tables, stem)
        else:
            for earlier in tables.glob(f"{stem}.*"):
                earlier.unlink()
    with replacing(evaluation.out / "figures.json") as scratch:
        scratch.write_text(json.dumps(evaluation.figures, indent=2) + "\n")
    write_gallery(evaluation.methods, evaluation.boards.values(), evaluation.gallery)


def _refuse_out_in_release(out: Path, pairs: PairSet) -> None:
    if isinstance(pairs, ReleasePairs) and out.is_relative_to(pairs.release.folder.resolve()):
        raise OcsodError(f"{out} lies in the release, which must not change. Name another --out folder.")


def _refuse_same_names(methods: Sequence[str]) -> None:
    slugs = list(map(_slug, methods))
    for method, slug in zip(methods, slugs, strict=True):
        if slugs.count(slug) > 1:
            raise OcsodError(f"Two of the methods to score are named {method}. Give each a name of its own.")


def _slug(method: str) -> str:
    return "-".join(re.findall(r"\w+(?:\.\w+)*", method))[-200:] or "model"
