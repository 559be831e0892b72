"""The folder of a fine-tune: its record, its templates and its checkpoints."""

import shutil
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from ocsod.agent.model_folder import RECORD, TEMPLATES, FinetuneRecord, require_finished
from ocsod.core.checkpoints import weights_digest
from ocsod.core.files import replacing
from ocsod.dataset.examples import ExampleBuilder
from ocsod.dataset.reading import Release
from ocsod.prompts import PromptName
from ocsod.schemas.hashing import digest
from ocsod.schemas.release import PAIRS
from ocsod.training.run_folder import RunFolder, world_size

_STAGES: tuple[PromptName, ...] = "predict", "reflect"


class FinetuneRun(RunFolder[FinetuneRecord]):
    def __init__(self, folder: Path, release: Release, builder: ExampleBuilder) -> None:
        require_finished(builder.agent.model.name)
        self.checkpoints = folder / "checkpoints"
        self.log = folder / "log.jsonl"
        self._latest = self.checkpoints / "latest"
        super().__init__(folder, RECORD, release, PAIRS)
        if self.can_resume and not builder.agent.prompts:
            # An upgrade may have changed the built-in templates since the run began.
            agent = builder.agent.model_copy(update={"prompts": folder / TEMPLATES})
            builder = ExampleBuilder(agent, builder.config)
        self.builder = builder

    @cached_property
    def record(self) -> FinetuneRecord:
        builder, model = self.builder, self.builder.agent.model
        return FinetuneRecord(
            model=str(Path(model.name).resolve()) if Path(model.name).is_dir() else model.name,
            weights=weights_digest(model.name),
            prompt_set=model.prompt_set,
            templates=digest([builder.prompts.sources[name] for name in _STAGES]),
            image_side=model.image_side,
            segmenter=builder.agent.segmenter if builder.segments else None,
            release=self.release.digest,
            processes=world_size(),
            finetune=builder.config.model_dump(mode="json"),
        )

    @property
    def can_resume(self) -> bool:
        return self._latest.is_file()

    @property
    def checkpoint(self) -> Path | None:
        """The last checkpoint that was written whole."""
        return self.checkpoints / self._latest.read_text() if self.can_resume else None

    def keep(self, checkpoint: str) -> None:
        """Make this the checkpoint to resume from, and delete all others."""
        with replacing(self._latest) as scratch:
            scratch.write_text(checkpoint)
        for other in self.checkpoints.glob("checkpoint-*"):
            if other.name != checkpoint:
                shutil.rmtree(other)

    def finish(self) -> None:
        self._finish(replace(self.record, finished=True))
        shutil.rmtree(self.checkpoints)

    def _start(self) -> None:
        """The model keeps its templates, since a later ocsod may change the built-in ones."""
        (templates := self.folder / TEMPLATES).mkdir(exist_ok=True)
        for name in _STAGES:
            (templates / f"{name}.jinja").write_text(self.builder.prompts.sources[name], encoding="utf-8")
