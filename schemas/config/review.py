"""What people review, and on which server."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, HttpUrl

from ocsod.schemas.config.section import ConfigPath, Section


def _server_url(url: str) -> str:
    parsed = HttpUrl(url)
    if parsed.username or parsed.password or parsed.query or "/projects" in (parsed.path or ""):
        raise ValueError(
            "give the server's own address, such as https://label.example.org, with no project, query or "
            "password; the token goes in LABEL_STUDIO_API_KEY"
        )
    return str(parsed).rstrip("/")


class ReviewConfig(Section):
    policy: Literal["default", "uncertain", "everything"] = "default"
    """`default` sends the audit sample, then the pairs that await review, then every test pair."""
    audit_valid: int = Field(150, ge=0)
    """For each mode, the audit samples this many pairs found blind, and as many that the verifier passed."""
    audit_rejected: int = Field(50, ge=0)
    """The audit samples this many pairs of each mode that the verifier rejected."""
    min_precision: float = Field(0.9, ge=0, le=1)
    """If the audit shows that a group's precision is lower, the group's pairs wait for review."""
    fixations: ConfigPath | None = None
    """A CSV or COCO-FreeView's JSON. Free-viewing masks that hold few of its fixations go to review."""
    min_gaze_margin: float = Field(0.1, ge=-1, le=1)
    """By how much a mask's share of those fixations must exceed the centre bias's share."""
    second_opinion: float = Field(0.1, ge=0, le=1)
    """This share of the screens is offered to a second reviewer."""
    url: Annotated[str, AfterValidator(_server_url)] | None = None
    """The team's Label Studio server. Its token comes from LABEL_STUDIO_API_KEY."""
    port: int = Field(8080, ge=1, le=65535)
    """Without `url`, `ocsod review` starts its own server on this port."""
