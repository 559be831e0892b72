"""A published release, read straight from its shards."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import yaml

from ocsod.core.environment import allow_open_files
from ocsod.dataset.groups import Group, OpenShard, Row
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.hashing import digest
from ocsod.schemas.records import Split
from ocsod.schemas.release import FORMAT_VERSION, NO_PAIRS, PAIRS, PSEUDO_LABELS


@dataclass(frozen=True)
class Release:
    folder: Path
    listed: dict[str, dict[Split, list[str]]]
    """The shards of each config and split, as the card names them."""
    _opened: dict[Path, list[Group]] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def open(cls, path: Path) -> Self:
        """`path` is a release, or the workspace that holds one."""
        folder = path / "release" if (path / "release").is_dir() else path
        card = folder / "README.md"
        if not card.is_file():
            raise OcsodError(f"{path} holds no release: {card} is missing. `ocsod build` makes one.")
        try:
            header = next(yaml.load_all(card.read_text(encoding="utf-8"), yaml.CSafeLoader))
            if header["ocsod_format"] > FORMAT_VERSION:
                raise OcsodError(f"{folder} was written by a newer ocsod. Upgrade ocsod.")
            listed = {
                config["config_name"]: {
                    files["split"]: [_shard_name(name) for name in files["path"] if name != NO_PAIRS]
                    for files in config["data_files"]
                }
                for config in header["configs"]
            }
        except (yaml.YAMLError, LookupError, TypeError, ValueError, StopIteration):
            raise OcsodError(f"{card} is not a card that ocsod wrote, so {folder} is no release.") from None
        return cls(folder, listed)

    @property
    def digest(self) -> str:
        """Shards are named by their content, so this names the release's."""
        return digest(
            sorted({name for splits in self.listed.values() for s in splits.values() for name in s})
        )

    def shards(self, config: str = PAIRS, split: Split | None = None) -> list[Path]:
        """`config` is `PAIRS`, a mode or `PSEUDO_LABELS`. Without a `split`, those of all splits."""
        splits = self.listed.get(config, {})
        return [self.folder / name for each in splits if split in (None, each) for name in splits[each]]

    def require(self, config: str = PAIRS, split: Split | None = None) -> None:
        """Refuse a release that has no such rows, and say what it does have."""
        if self.shards(config, split):
            return
        what = {PAIRS: "pairs", PSEUDO_LABELS: "pseudo-labels"}.get(config, f"{config} pairs")
        if others := [name for name, shards in self.listed.get(config, {}).items() if shards]:
            raise OcsodError(
                f"{self.folder} has no {what} in its {split} split, only in {', '.join(others)}."
            )
        advice = (
            "Build from a duts, masks or boxes source, with pseudo_labels.enabled left on"
            if config == PSEUDO_LABELS
            else "Its README.md says why; pairs that await review need `ocsod build --include-unreviewed`"
        )
        raise OcsodError(f"{self.folder} has no {what}. {advice}.")

    def groups(self, config: str = PAIRS, split: Split | None = None) -> list[Group]:
        """Their shards stay open from now on, so a build that publishes meanwhile takes none away."""
        shards = self.shards(config, split)
        if new := [shard for shard in shards if shard not in self._opened]:
            allow_open_files(len(self._opened) + len(new))
            self._opened.update((shard, OpenShard(shard).groups()) for shard in new)
        return [group for shard in shards for group in self._opened[shard]]

    def count(self, config: str = PAIRS, split: Split | None = None) -> int:
        return sum(group.rows for group in self.groups(config, split))

    def rows(
        self, config: str = PAIRS, split: Split | None = None, columns: Sequence[str] | None = None
    ) -> Iterator[Row]:
        """One row group at a time. Within a mode, the rows of one photo follow each other."""
        return (row for group in self.groups(config, split) for row in group.read(columns))


def published(folder: Path) -> Release:
    """What a build finds in its release folder, which may be nothing yet."""
    return Release.open(folder) if (folder / "README.md").is_file() else Release(folder, {})


def _shard_name(name: str) -> str:
    if Path(name).parent != Path("data"):
        raise ValueError(name)
    return name
