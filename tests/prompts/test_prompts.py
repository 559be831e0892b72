import pytest

from ocsod.prompts import Prompts
from ocsod.schemas.errors import OcsodError

BLOCKS = "{% block instructions %}Judge.{% endblock %}{% block question %}QUESTION{% endblock %}"


def test_an_own_template_replaces_one_prompt_and_text_in_it_stays_text(tmp_path):
    (tmp_path / "Verify.jinja").write_text(BLOCKS.replace("QUESTION", "{{ texts[0] }}"), encoding="utf-8-sig")
    own, built_in = Prompts("full", tmp_path), Prompts("full")
    prompt = own.render("verify", name="mug", mode="intent", texts=["{{ 7 * 7 }} <b>"])
    assert (prompt.instructions, prompt.question) == ("Judge.", "{{ 7 * 7 }} <b>")
    assert own.render("categorize", candidates=[]) == built_in.render("categorize", candidates=[])


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("verify", BLOCKS.replace("QUESTION", "{{ nmae }}"), "'nmae' is undefined. Its variables are name"),
        ("verify", BLOCKS.replace("QUESTION", "\n{% if %}"), r"verify\.jinja, line 2"),
        ("verify", "Judge this.", "needs the blocks"),
        ("verfy", BLOCKS, r"holds verfy\.jinja.*verify\.jinja"),
    ],
)
def test_a_broken_template_is_refused_at_once(tmp_path, name, source, message):
    (tmp_path / f"{name}.jinja").write_text(source)
    with pytest.raises(OcsodError, match=message):
        Prompts("full", tmp_path)
