import pytest
from hypothesis import given
from hypothesis import strategies as st

from ocsod.core.text import as_utf8, printable, read_text, words_of


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_reads_the_same_in_each_unicode_encoding(tmp_path, encoding):
    content = "name\r\ncafé 猫\r\n".encode(encoding)
    (tmp_path / "file").write_bytes(content)
    assert read_text(tmp_path / "file") == "name\ncafé 猫\n"
    assert as_utf8(content) == "name\r\ncafé 猫\r\n".encode()


def test_text_cannot_command_a_terminal():
    assert printable("\x1b[2Jcafé\r\x9b\u202e\udcff") == " [2Jcafé    "


@given(st.text(st.characters(codec="ascii")))
def test_ascii_text_has_the_same_words_alone_as_beside_other_text(text):
    assert [*words_of(text), "é"] == words_of(f"{text} É")
