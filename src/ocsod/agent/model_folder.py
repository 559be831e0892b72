"""What a model's folder tells the agent: which weights it holds, and how they were fine-tuned."""

import math
from pathlib import Path
from typing import Any

import msgspec

from ocsod.core.versioned import decode_versioned
from ocsod.schemas.errors import OcsodError

RECORD = "ocsod-agent.json"
TEMPLATES = "prompts"
FORMAT_VERSION = 1

_FREE_TO_CHANGE = {"checkpoint_steps", "validation_examples", "gradient_checkpointing", "workers"}


class FinetuneRecord(msgspec.Struct, frozen=True, kw_only=True):
    """The file that `ocsod train agent` leaves beside the weights."""

    format: int = FORMAT_VERSION
    model: str
    """The model that training began from."""
    weights: str = ""
    """The digest of that model, if it is a folder."""
    prompt_set: str
    templates: str
    """The digest of the templates in the folder."""
    image_side: int
    segmenter: str | None
    """It is None if the contours were simulated."""
    release: str
    """The release's digest."""
    processes: int
    finetune: dict[str, Any]
    finished: bool = False

    def settings(self) -> dict[str, Any]:
        """Return the settings that a resumed run must keep."""
        settings = msgspec.structs.asdict(self)
        settings |= settings.pop("finetune")
        # An update is the same however it is divided, so a run may move to other GPUs.
        settings["batch_size x accumulation x GPUs"] = math.prod(
            settings.pop(key) for key in ("batch_size", "accumulation", "processes")
        )
        if weights := settings.pop("weights"):
            settings["the model's digest"] = weights
        return {key: settings[key] for key in settings if key not in {*_FREE_TO_CHANGE, "finished"}}


def read_record(name: str) -> FinetuneRecord | None:
    """Return None unless the model `name` is a folder that `ocsod train agent` wrote."""
    if not (path := Path(name, RECORD)).is_file():
        return None
    return decode_versioned(path.read_bytes(), FinetuneRecord, FORMAT_VERSION, path)


def require_finished(name: str) -> None:
    if (record := read_record(name)) and not record.finished:
        raise OcsodError(f"{name} is not fully trained. Run its `ocsod train agent` command again.")
