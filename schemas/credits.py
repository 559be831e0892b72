"""The sources that a release credits for its photos and masks."""

from ocsod.schemas.records import Record

NOT_STATED = "not stated"


class Credit(Record, frozen=True):
    """One source on the dataset card. The citation and homepage of a user's own data may be empty."""

    source: str
    """As in `Origin.source`."""
    title: str
    license: str
    citation: str
    homepage: str
