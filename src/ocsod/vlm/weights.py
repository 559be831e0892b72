"""Giving other weights other keys in the reply store, even under the same name.

A rebuild must work while no server is up and no model's folder is mounted, so a key cannot hold the weights'
own identity. The store remembers each set of weights that a name has stood for. Each set has a suffix, which
goes into the keys of its replies.
"""

import asyncio
import json
from contextlib import suppress

from msgspec.structs import replace

from ocsod.core.checkpoints import weights_digest
from ocsod.core.progress import log
from ocsod.core.text import printable
from ocsod.schemas.config.models import ModelConfig
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.hashing import digest
from ocsod.vlm.model import LimitedBackend
from ocsod.vlm.store import ReplyStore, Weights


async def identify(
    role: str, config: ModelConfig, backend: LimitedBackend, store: ReplyStore, first_suffix: str = ""
) -> str:
    """Return the suffix of the weights that `config` names now, and remember them.

    While the model is out of reach, these are the weights that were used last.

    Format 1 of the store did not record weights. Its replies have `first_suffix` in their keys, and belong to
    the first weights that are seen.
    """
    seen = await _observe(config, backend)
    known = store.weights(role, config.name)
    if fitting := [each for each in known if _may_be_same(each, seen)]:
        earlier = fitting[-1]
        now = Weights(earlier.suffix, seen.revision, seen.files or earlier.files, seen.root or earlier.root)
    else:
        is_taken = any(each.suffix == first_suffix for each in known)
        now = replace(seen, suffix=digest(seen) if is_taken else first_suffix)
        if known:
            log.print(_notice(f"The {role}, {config.name},", known[-1], now))
    if known[-1:] != [now]:
        store.set_weights(role, config.name, [*(each for each in known if each.suffix != now.suffix), now])
    return now.suffix


async def _observe(config: ModelConfig, backend: LimitedBackend) -> Weights:
    """Find out what can be known without loading the model."""
    root = ""
    if config.backend == "endpoint":
        with suppress(OcsodError):  # The first call that is not in the store raises it again.
            await backend.start()
            root = backend.root
    files = await asyncio.to_thread(weights_digest, root or config.name)
    revision = str(config.options.get("revision") or "main")
    return Weights("", revision, files, root)


def _may_be_same(earlier: Weights, seen: Weights) -> bool:
    """Files are better evidence than a root, which changes when a folder is only moved."""
    if earlier.revision != seen.revision:
        return False
    if earlier.files and seen.files:
        return earlier.files == seen.files
    return earlier.root == seen.root or not (earlier.root and seen.root)


def _notice(model: str, earlier: Weights, now: Weights) -> str:
    kept = "It is asked again. The earlier replies are kept, and are used when those weights return."
    if earlier.revision != now.revision:
        return f"{model} is now at revision {now.revision}, and not {earlier.revision}. {kept}"
    if earlier.files and now.files:
        return f"{model} has other files than before. {kept}"
    return printable(
        f"{model} is now served from {now.root}, and not from {earlier.root}. {kept} If the weights "
        f"are the same, set the model's same_roots to {json.dumps([earlier.root, now.root])}."
    )
