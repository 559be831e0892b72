"""`ocsod publish` and `ocsod hydrate`."""

import re
from collections import Counter
from collections.abc import Collection
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ocsod.cli.commands.options import ReleaseArgument

if TYPE_CHECKING:
    from ocsod.dataset.card import Contents
    from ocsod.dataset.publishing.folder import ReportWriter
    from ocsod.dataset.reading import Release
    from ocsod.schemas.description import Description
    from ocsod.schemas.release import Withheld

OutOption = Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")]

_FREE_TO_SHARE = re.compile(r"CC0|CC BY(-SA)?( |$)|MIT$|Apache|No known copyright|United States Government")


def publish(
    release: ReleaseArgument,
    out: OutOption,
    without_photos: Annotated[
        bool, typer.Option("--without-photos", help="Leave out every pixel of the photos.")
    ] = False,
    hide_test: Annotated[
        bool, typer.Option("--hide-test", help="Keep the test split's answers apart, in DIR-hidden.")
    ] = False,
    hub: Annotated[
        str | None, typer.Option(metavar="REPO", help="Also upload to this private Hugging Face dataset.")
    ] = None,
    public: Annotated[bool, typer.Option("--public", help="Let that dataset be a public one.")] = False,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Take [dataset] from this file; ./ocsod.toml if it built the release."
        ),
    ] = None,
) -> None:
    """Write a copy of a release for others to use."""
    from ocsod.cli.printing import say
    from ocsod.core.progress import terminal_progress
    from ocsod.dataset.card import is_edited
    from ocsod.dataset.publishing.croissant import still_to_write
    from ocsod.dataset.publishing.folder import Publisher, check_publishing, hidden_folder
    from ocsod.dataset.reading import Release

    if public and not hub:
        raise typer.BadParameter("--public needs --hub")
    opened = Release(release)
    description = _description(opened, config)
    asked: dict[Withheld, bool] = {"photos": without_photos, "test_answers": hide_test}
    withhold = {what for what, is_asked in asked.items() if is_asked}
    check_publishing(opened, out, withhold)
    repository = None
    if hub:
        from ocsod.dataset.publishing.hub import HubRepository

        repository = HubRepository(hub, opened.withheld | withhold, public=public)
    name = repository.name if repository else ""
    with ExitStack() as resources:
        report = _report(opened, withhold, resources)
        progress = resources.enter_context(terminal_progress())
        contents = Publisher(opened, description, progress, name).publish(out, withhold, report)

    say(f"Published {_counted(contents)} in {out}.", "bold")
    if hide_test:
        say(f"The test's answers are in {hidden_folder(out)}. Keep it private, and score against it.")
    if opened.format > 1 and is_edited(opened):
        say("The release's card was edited by hand. Only the whole sections that were added are copied.")
    if not report:
        say("It has no report, which needs the workspace of a build by this version of ocsod.")
    limited = sum(photos for terms, photos in contents.licenses.items() if not _FREE_TO_SHARE.match(terms))
    if limited and "photos" not in opened.withheld | withhold:
        say(
            f"warning: the licences of {limited:,} of its {contents.licenses.total():,} photos may limit or "
            "forbid sharing them. The card lists them, and --without-photos leaves the photos out."
        )
    if keys := still_to_write(description.about, name):
        say(f"Still to write in the config's [dataset] table: {', '.join(keys)}.")
    if repository:
        repository.upload(out, description.about.version)
        say(f"Uploaded to {repository.url}, which is {'private' if repository.is_private else 'public'}.")


def hydrate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder published with --without-photos.")],
    photos: Annotated[
        list[Path], typer.Option(metavar="FOLDER", help="Your copies of the photos, at any depth in here.")
    ],
    out: OutOption,
    more: Annotated[
        list[Path] | None, typer.Argument(metavar="FOLDER", help="More folders, as in --photos A B.")
    ] = None,
    skip_missing: Annotated[
        bool, typer.Option("--skip-missing", help="Leave out the rows of photos that are not found.")
    ] = False,
) -> None:
    """Restore a published folder's photos."""
    from ocsod.cli.printing import say
    from ocsod.core.progress import terminal_progress
    from ocsod.dataset.publishing import hydration
    from ocsod.dataset.reading import Release
    from ocsod.dataset.writing import require_empty
    from ocsod.schemas.errors import OcsodError

    release = Release(folder)
    require_empty(out)
    with terminal_progress() as progress:
        found, missing = hydration.find_photos(release, [*photos, *(more or ())], progress)
    for each in missing:
        say(f"Missing: {each}")
    sources = Counter(each.photo.source for each in missing)
    lack = (
        f"{len(missing):,} of {len(found) + len(missing):,} photos are missing "
        f"({', '.join(f'{count:,} of {source}' for source, count in sources.items())})"
    )
    if missing and not (skip_missing and found):
        other_way = ", or leave their rows out with --skip-missing" if found else ""
        raise OcsodError(
            f"{lack}. Add the folders of the sources' own, unchanged files to --photos{other_way}."
        )
    with terminal_progress() as progress:
        contents = hydration.hydrate(release, found, out, progress)
    if missing:
        say(f"{lack}, so scores on this folder cannot be compared with those on the whole dataset.")
    say(f"Restored {_counted(contents)} in {out}.", "bold")


def _description(release: "Release", path: Path | None) -> "Description":
    """The config and the reviews may be newer than the build, so refuse any row that they exclude."""
    from msgspec.structs import replace

    from ocsod.core.configuration import find_config, load_config
    from ocsod.core.workspace import Workspace
    from ocsod.curation.decisions import load_reviews
    from ocsod.dataset.card import read_description
    from ocsod.tasks.filtering.permissions import Exclusions, require_licensed, require_safe

    description, folder = read_description(release), release.folder.resolve()
    excluded: tuple[str, ...] = ()
    if file := find_config(path):
        config = load_config(file, {})
        if path or Workspace(config.workspace).release.resolve() == folder:
            description = replace(description, dataset=config.dataset.model_dump(mode="json"))
            excluded = config.filter.exclude
            require_licensed(release, config.filter.licenses)
    workspace = Workspace(folder.parent)
    Exclusions(workspace, excluded).require_none_in(release.folder)
    require_safe(release, load_reviews(workspace))
    return description


def _report(
    release: "Release", withhold: "Collection[Withheld]", resources: ExitStack
) -> "ReportWriter | None":
    """A report that must show less is rendered again, from the ledger of the release's workspace."""
    from ocsod.core.workspace import Workspace
    from ocsod.dataset.publishing.folder import copied_report
    from ocsod.tasks.ledger import open_ledger
    from ocsod.tasks.report.page import write_report

    if release.withheld.issuperset(withhold):
        return copied_report(release)
    workspace = Workspace(release.folder.parent)
    if release.format == 1 or release.folder != workspace.release or not workspace.ledger.is_file():
        return None
    ledger = resources.enter_context(open_ledger(workspace))
    return partial(write_report, ledger, photos="photos" not in withhold, test="test_answers" not in withhold)


def _counted(contents: "Contents") -> str:
    return f"{contents.rows.total():,} rows on {contents.licenses.total():,} photos"
