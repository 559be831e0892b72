import pytest

from ocsod.core.configuration import load_config
from ocsod.core.progress import silent
from ocsod.training.saliency.job import train_saliency
from tests.support.saliency import write_backbone, write_labels
from tests.support.threads import one_thread  # noqa: F401


@pytest.fixture(scope="session")
def vit(tmp_path_factory):
    return write_backbone(tmp_path_factory.mktemp("vit"), "test_vit")


@pytest.fixture(scope="session")
def resnet(tmp_path_factory):
    return write_backbone(tmp_path_factory.mktemp("resnet"), "test_resnet")


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return write_labels(tmp_path_factory.mktemp("labels"), train=12, validation=20, test=3)


@pytest.fixture
def train(tmp_path, release, vit):
    def train(release=release, progress=silent, **settings):
        tiny = {"backbone": str(vit), "side": 32, "steps": 2, "batch_size": 4, "workers": 0}
        config = load_config(None, {"workspace": tmp_path / "workspace", "saliency": tiny | settings})
        return train_saliency(config, release, progress)

    return train
