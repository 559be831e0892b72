"""The agent on one photo: its mask, its explanation, and a picture of each round."""

import glob
import json
from contextlib import closing
from pathlib import Path

from ocsod.agent.masking import AgentPhoto, Masker
from ocsod.agent.method import RoundPicture, Trace, find
from ocsod.agent.opening import open_model
from ocsod.core.files import replacing
from ocsod.core.images.encoding import png_bytes
from ocsod.core.images.files import probe_photo
from ocsod.schemas.config.agent import AgentConfig
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.modes import Mode, instruction_for
from ocsod.vlm.store import ReplyStore

_IN_MEMORY = Path(":memory:")


def explanation_file(mask: Path) -> Path:
    return mask.with_suffix(".agent.json")


def round_file(mask: Path, number: int) -> Path:
    return mask.with_suffix(f".round-{number}.jpg")


async def run_on_photo(image: Path, mode: Mode, text: str, out: Path, config: AgentConfig) -> Trace:
    """Write the mask `out`, and the other files beside it. A run that fails leaves no mask there."""
    photo, instruction = probe_photo(image), instruction_for(mode, text)
    earlier = [out, explanation_file(out), *out.parent.glob(f"{glob.escape(out.stem)}.round-[0-9]*.jpg")]
    if out.suffix.lower() != ".png" or out.is_dir():
        raise OcsodError(f"The mask is a PNG file, so --out takes a name that ends in .png, not {out}.")
    if any(path.exists() and path.samefile(image) for path in earlier):
        raise OcsodError(f"--out {out} would overwrite the photo {image}. Give the mask another name.")

    with closing(ReplyStore(_IN_MEMORY)) as store, closing(Masker(config.segmenter, _IN_MEMORY)) as masker:
        async with open_model(config, store, retry_failed=False) as model:
            masker.check()
            out.parent.mkdir(parents=True, exist_ok=True)
            for path in earlier:
                path.unlink(missing_ok=True)
            subject = AgentPhoto(photo, image, masker)
            trace = await find(subject, mode, instruction, model, config)

    for number, each in enumerate(trace.rounds, 1):
        _write(
            round_file(out, number),
            RoundPicture(subject, each.objects, each.mask).render(config.model.image_side),
        )
    explanation = {
        "photo": str(image),
        "instruction": instruction,
        "model": config.model.name,
        "segmenter": config.segmenter,
        **trace.record(),
    }
    _write(explanation_file(out), json.dumps(explanation, indent=2).encode() + b"\n")
    if mask := trace.mask_at(config.rounds):
        _write(out, png_bytes(mask.bitmap()))
    return trace


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)
