"""Finding a model's checkpoint, and telling its weights from others, without loading it."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from ocsod.schemas.errors import OcsodError, first_line
from ocsod.schemas.hashing import digest

_MODEL_FILES = ".safetensors", ".bin", ".pt", ".pth", ".gguf", ".json", ".jinja", ".model", ".txt"
"""The weights, the configs, the chat template and the tokenizer. A README or a log changes no reply."""
_WHOLE_UP_TO = 32 << 20
_SAMPLE_BYTES = 4096
_EVEN_SAMPLES = 1024


def find_checkpoint(name: str, revision: str = "main") -> None:
    """Check that a model exists without loading it, since a verifier may be loaded only hours later."""
    from huggingface_hub import hf_hub_download

    if not _is_model_folder(name):
        try:
            hf_hub_download(name, "config.json", revision=revision)
        except (OSError, ValueError) as error:
            cause = first_line(error)
            raise OcsodError(
                f"{name} is not a model's folder, and cannot be fetched from the Hugging Face Hub: {cause}."
            ) from None


def weights_digest(name: str) -> str:
    """Return a digest of the model in the folder `name`, or "" if `name` is not a model's folder here.

    It depends on content alone, so a copy of the folder has the same digest.
    """
    if not _is_model_folder(name):
        return ""
    files = sorted(
        path for path in Path(name).glob("[!.]*") if path.suffix in _MODEL_FILES and path.is_file()
    )
    return digest({path.name: _file_digest(path) for path in files})


def _is_model_folder(name: str) -> bool:
    """A server may give any name, and `Path.is_file` would raise for a folder that we may not enter."""
    return bool(name) and os.path.isfile(Path(name, "config.json"))  # noqa: PTH113


def _file_digest(path: Path) -> str:
    """Reading all of a large model takes minutes, so a large file is sampled.

    The samples lie evenly through the file and at the start of each tensor. Training that changes only a few
    small tensors is thus noticed too.
    """
    size = path.stat().st_size
    with path.open("rb", buffering=0) as file:
        if size <= _WHOLE_UP_TO:
            return hashlib.file_digest(file, "sha256").hexdigest()
        tensors = _tensor_starts(file) if path.suffix == ".safetensors" else ()
        hasher = hashlib.sha256(str(size).encode())
        for start in sorted({*range(0, size, size // _EVEN_SAMPLES), *tensors}):
            file.seek(start)
            hasher.update(file.read(_SAMPLE_BYTES))
    return hasher.hexdigest()


def _tensor_starts(file: BinaryIO) -> Iterable[int]:
    length = int.from_bytes(file.read(8), "little")
    try:
        header = json.loads(file.read(min(length, _WHOLE_UP_TO)))
        return [8 + length + each["data_offsets"][0] for key, each in header.items() if key != "__metadata__"]
    except (ValueError, LookupError, TypeError, AttributeError):
        return ()  # The file is damaged, and the loader will say so.
