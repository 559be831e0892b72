"""What the authors say of their dataset. It goes into the card and into `croissant.json`."""

from pydantic import Field

from ocsod.schemas.config.section import Section


class DatasetConfig(Section):
    title: str = Field("Observer-centric saliency", min_length=1)
    """The dataset's name."""
    description: str = ""
    """The card's opening paragraph, in Markdown."""
    authors: tuple[str, ...] = ()
    """One name for each author."""
    license: str = ""
    """The licence of what you add to the sources, such as "CC BY 4.0". Photos and masks keep their own."""
    version: str = Field("1.0.0", min_length=1)
    """The dataset's version, as MAJOR.MINOR.PATCH."""
    homepage: str = Field("", pattern=r"^(https?://[^\s<>]+)?$")
    """The address at which others find the dataset. `ocsod publish --hub` gives its own if this is empty."""
    citation: str = ""
    """How to cite the dataset, such as a BibTeX entry."""
    use_cases: str = ""
    """What the dataset is valid for, and what it is not. This key and the next four take Markdown."""
    limitations: str = ""
    """What the dataset does not cover, and where its labels may be wrong."""
    biases: str = ""
    """Known skews in its photos, objects and observers."""
    sensitive_information: str = ""
    """The personal or sensitive information that it holds."""
    social_impact: str = ""
    """The good and the harm that it could do."""
    sections: dict[str, str] = Field(default_factory=dict)
    """Further sections of the card, by heading, such as `{Ethics = "..."}`. Their text is Markdown."""
