"""The `sync-reviews` flow."""

from pathlib import Path

from prefect import flow

from ocsod.core.configuration import load_config
from ocsod.core.workspace import Workspace
from ocsod.curation.exchange import pull_answers
from ocsod.schemas.errors import OcsodError


@flow(name="sync-reviews", persist_result=False, log_prints=True)
def sync_reviews(config: Path) -> int:
    """Fetch new, edited and withdrawn answers into the workspace. The next build releases them.

    Args:
        config: The absolute path of a TOML file.
    """
    loaded = load_config(config, {})
    changed = pull_answers(Workspace(loaded.workspace), loaded.review)
    if changed is None:
        raise OcsodError(f"No Label Studio to sync with. Set review.url in {config}, or run `ocsod review`.")
    print(f"{changed:,} answers changed.")
    return changed
