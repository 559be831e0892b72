import pytest

from tests.support.still_lifes import write_still_lifes
from tests.support.threads import one_thread  # noqa: F401
from tests.support.tiny_qwen import save_tiny_qwen


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save_tiny_qwen(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return write_still_lifes(tmp_path_factory.mktemp("still-lifes"))[0]
