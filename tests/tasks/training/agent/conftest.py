import pytest

from tests.support.still_lifes import write_still_lifes
from tests.support.tiny_qwen import save_tiny_qwen


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """On one thread: matrices this small lose more time to a second one than they gain."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield save_tiny_qwen(tmp_path_factory.mktemp("tiny"))
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return write_still_lifes(tmp_path_factory.mktemp("still-lifes"))[0]
