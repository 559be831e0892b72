import pytest

from ocsod.tasks.annotation.marks import in_terms_of_the_mask, without_marks


@pytest.mark.parametrize(
    ("written", "published"),
    [
        ("The target object holds tea.", "The mug holds tea."),
        ("Only the target holds tea.", "Only the mug holds tea."),
        ("The target mug holds tea.", "The mug holds tea."),
        ("The outlined cup holds tea.", "The cup holds tea."),
        ("The red-outlined item holds tea.", "The mug holds tea."),
        ("The cup outlined in red holds tea.", "The cup holds tea."),
        ("The cup (number 2) is bright.", "The cup is bright."),
        ("The red line fits well. It holds tea.", "It holds tea."),
        ("It holds tea. The close-up shows a crack.", "It holds tea."),
        ("A close-up of a mug beside a line of jars.", "A close-up of a mug beside a line of jars."),
    ],
)
def test_the_writers_reasoning_mentions_no_mark(written, published):
    assert without_marks(written, "mug") == published


def test_a_name_stays_text():
    assert without_marks("The target is hot.", r"mug \1 (big") == r"The mug \1 (big is hot."


def test_the_verifiers_reasoning_speaks_of_the_mask():
    written = (
        "The outlined mug fits, and in the close-up the red line follows it. Nothing outside the line does."
    )
    published = "The mug fits, and in the photo the mask follows it. Nothing outside the mask does."
    assert in_terms_of_the_mask(written) == published
