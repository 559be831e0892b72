"""Upload a published folder to a dataset repository on the Hugging Face Hub."""

import shlex
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import HfApi

from ocsod.core.text import spaced
from ocsod.dataset.card import RECIPE, REPORT
from ocsod.schemas.errors import OcsodError, first_line
from ocsod.schemas.release import Withheld

_REPLACED = ["data/*.parquet", f"{RECIPE}/*", REPORT]
_HIDDEN = ".*"
"""A folder that counts as empty may hold the user's own hidden files."""


class HubRepository:
    """It is opened or created first, so that a wrong name or token is known before a shard is written."""

    def __init__(self, name: str, withheld: Collection[Withheld], *, public: bool) -> None:
        self._api = HfApi()
        with _reporting(f"Cannot open {name} on the Hub", "Check the name, and log in with `hf auth login`"):
            url = self._api.create_repo(name, repo_type="dataset", private=not public, exist_ok=True)
            found = self._api.dataset_info(url.repo_id)
        self.name, self.url, self.is_private = url.repo_id, url.url, bool(found.private)
        if not (self.is_private or public):
            raise OcsodError(f"{self.url} exists and is public. To upload to it, add --public.")
        header = vars(found.card_data) if found.card_data else {}
        if "ocsod_format" in header and (held := set(withheld) - set(header.get("ocsod_withheld", ()))):
            what = " and the ".join(map(spaced, sorted(held)))
            raise OcsodError(f"{self.url} has the {what}, and its history would keep them. Name a new one.")

    def upload(self, folder: Path, version: str) -> None:
        """The shards, the recipe and the report of an earlier upload are removed. Other files stay."""
        flags = [word for pattern in _REPLACED for word in ("--delete", pattern)]
        again = shlex.join(
            ["hf", "upload", self.name, str(folder), "--repo-type=dataset", "--exclude", _HIDDEN, *flags]
        )
        with _reporting(
            f"The upload to {self.url} failed", f"{folder} is complete, and this resumes: {again}"
        ):
            self._api.upload_folder(
                repo_id=self.name,
                repo_type="dataset",
                folder_path=folder,
                commit_message=f"Publish version {version}",
                ignore_patterns=_HIDDEN,
                delete_patterns=_REPLACED,
            )


@contextmanager
def _reporting(what: str, advice: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Its errors come from an HTTP client that differs between its versions.
        cause = getattr(error, "server_message", None) or first_line(error)
        raise OcsodError(f"{what}: {cause.rstrip('.')}. {advice}") from None
