"""Where a build's flow is recorded, and where its shard work runs."""

from pydantic import Field

from ocsod.schemas.config.section import Section


class PrefectConfig(Section):
    api_url: str | None = None
    """A Prefect server to join. PREFECT_API_URL and the active profile work too."""
    port: int = Field(4200, ge=1, le=65535)
    """Where `ocsod serve` starts its own server otherwise."""
    sync_reviews: str | None = None
    """A cron schedule for the `sync-reviews` deployment, such as "*/15 * * * *"."""


class RayConfig(Section):
    address: str | None = Field(None, pattern=r"^[\w.-]+:\d{1,5}$")
    """HOST:PORT of the head of a Ray cluster that this machine is a node of."""
    batch: int = Field(256, ge=1)
    """Photos in one labelling task. Each task costs a third of a second, and with `sam2` loads the model."""
