import hashlib
import shutil
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ocsod.core.progress import silent
from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.errors import OcsodError
from ocsod.tasks.ingest import transfer
from ocsod.tasks.ingest.download import ARCHIVES, download_source
from tests.support.command import free_port, ocsod
from tests.support.datasets import BOX, write_coco, write_duts, write_lvis, write_paco
from tests.support.preparing import reason_counts

MUGS = {id: [("mug", BOX)] for id in range(1, 13)}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        mirror = self.server
        mirror.requests.append((self.path.rpartition("/")[2], self.headers["Range"]))
        file = mirror.folder / self.path[1:]
        if not file.is_file() or (mirror.errors and mirror.errors.pop()):
            return self.send_error(503 if file.is_file() else 404)
        start = int(self.headers["Range"][6:-1]) if self.headers["Range"] and mirror.ranges else 0
        if not (body := file.read_bytes()[start:]):
            return self.send_error(416)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: mirror.cut])
        return None

    def log_message(self, *_):
        pass


class Mirror(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.requests, self.errors, self.cut, self.ranges = [], [], None, True
        self.coco = folder / "images.cocodataset.org"

    def publish(self, kind, root):
        for archive in ARCHIVES[kind]:
            self.path_of(archive).parent.mkdir(parents=True, exist_ok=True)
            with zipfile.ZipFile(self.path_of(archive), "w") as file:
                for content in archive.contents:
                    for path in root / content, *(root / content).glob("*"):
                        file.write(path, path.relative_to(root))

    def path_of(self, archive):
        return self.folder / archive.url.partition("://")[2]

    def download(self, kind, path, limit=None):
        return download_source(SourceConfig(kind=kind, path=path, name=kind), 0, limit, self.url, silent)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "RETRY_WAITS", (0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Mirror(tmp_path / "mirror") as server:
        server.publish("duts", write_duts(tmp_path / "official"))
        write_lvis(server.coco, MUGS)
        write_lvis(server.coco, {20: MUGS[1]}, "val")
        server.publish("lvis", server.coco)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_the_command_gets_just_the_photos_that_the_build_draws(mirror, prepare, tmp_path):
    result = ocsod("download", "lvis", "--limit", 4, "--mirror", mirror.url, cwd=tmp_path)
    assert "ocsod build --source lvis=data/lvis --limit 4" in result.stderr
    assert len(list((tmp_path / "data").rglob("*.jpg"))) == 4
    assert reason_counts(prepare(("lvis", tmp_path / "data/lvis"), limit=4)) == {"over_quota": 9}
    mirror.requests.clear()
    assert mirror.download("lvis", tmp_path / "data/lvis", limit=6).photos == 6
    assert len(mirror.requests) == 2


def test_the_config_gives_the_file_the_quota_and_the_seed(mirror, prepare, tmp_path):
    config = 'seed = 3\n[[sources]]\nkind = "lvis"\npath = "sets/lvis_v1_train.json"\nquota = 5\n'
    (tmp_path / "ocsod.toml").write_text(config)
    ocsod("download", "LVIS", "--mirror", mirror.url, cwd=tmp_path)
    assert len(mirror.requests) == 1 + 5
    assert reason_counts(prepare(("lvis", tmp_path / "sets", {"quota": 5}), seed=3)) == {"over_quota": 7}


def test_a_broken_connection_is_resumed(mirror, prepare, tmp_path):
    mirror.cut, mirror.errors = 5000, [True, False, True]
    mirror.download("duts", tmp_path / "duts")
    assert ("DUTS-TR.zip", "bytes=5000-") in mirror.requests
    assert len(prepare(("duts", tmp_path / "duts")).scenes) == 6
    assert not list((tmp_path / "duts").rglob("*.zip"))


@pytest.mark.parametrize(("held", "ranges"), [(700, True), (700, False), (None, True)])
def test_the_next_run_takes_up_a_partial_file(mirror, tmp_path, held, ranges):
    mirror.ranges = ranges
    (tmp_path / "duts/.download").mkdir(parents=True)
    (tmp_path / "duts/.download/DUTS-TE.zip").write_bytes(
        mirror.path_of(ARCHIVES["duts"][1]).read_bytes()[:held]
    )
    assert mirror.download("duts", tmp_path / "duts/DUTS-TE").photos == 2
    assert [(name, bool(start)) for name, start in mirror.requests] == [("DUTS-TE.zip", True)]


def test_a_published_checksum_is_enforced(mirror, tmp_path, monkeypatch):
    for split in "train", "val", "test":
        write_paco(tmp_path / "official", {1: MUGS[1]} if split == "train" else {}, split)
    mirror.publish("paco", tmp_path / "official")
    with pytest.raises(OcsodError, match="SHA-256"):
        mirror.download("paco", tmp_path / "data/paco")
    assert not list((tmp_path / "data").rglob("paco_*"))

    (archive,) = ARCHIVES["paco"]
    checksum = hashlib.sha256(mirror.path_of(archive).read_bytes()).hexdigest()
    monkeypatch.setitem(ARCHIVES, "paco", (archive._replace(sha256=checksum),))
    mirror.download("lvis", tmp_path / "data/lvis")
    assert mirror.download("paco", tmp_path / "data/paco").photos == 1
    assert not list((tmp_path / "data/paco").rglob("*.jpg")), "the photo is shared with LVIS"


def test_a_damaged_archive_leaves_nothing_behind(mirror, tmp_path):
    path = mirror.path_of(ARCHIVES["duts"][0])
    path.write_bytes(path.read_bytes()[:9000] + b"?" * 300 + path.read_bytes()[9300:])
    with pytest.raises(OcsodError, match=r"DUTS-TR\.zip arrived damaged"):
        mirror.download("duts", tmp_path / "duts")
    assert not list((tmp_path / "duts").rglob("DUTS*"))


def test_a_lost_photo_costs_itself_and_is_tried_again(mirror, tmp_path):
    write_coco(tmp_path / "official", MUGS)
    write_coco(tmp_path / "official", {}, "val")
    mirror.publish("coco", tmp_path / "official")
    (mirror.coco / "train2017/000000000001.jpg").unlink()
    (mirror.coco / "train2017/000000000002.jpg").write_text("<html>Sign in</html>")
    lost, damaged = mirror.download("coco", tmp_path / "coco").faults
    assert ("404" in lost, "damaged" in damaged) == (True, True)
    assert len(list((tmp_path / "coco/train2017").iterdir())) == 10
    shutil.copytree(tmp_path / "official/train2017", mirror.coco / "train2017", dirs_exist_ok=True)
    assert mirror.download("coco", tmp_path / "coco").faults == []


def test_a_server_that_refuses_every_photo_is_not_asked_for_them_all(mirror, tmp_path):
    path = write_lvis(tmp_path / "lvis", dict.fromkeys(range(100, 300), MUGS[1]))
    shutil.rmtree(tmp_path / "lvis/train2017")
    with pytest.raises(OcsodError, match="None of the first 100"):
        mirror.download("lvis", path)
    assert len(mirror.requests) < 200


def test_a_server_that_is_down_stops_the_download(mirror, tmp_path):
    mirror.url = f"http://127.0.0.1:{free_port()}"
    with pytest.raises(OcsodError, match=r"Cannot get .*DUTS-TR\.zip"):
        mirror.download("duts", tmp_path / "duts")


@pytest.mark.parametrize(
    ("source", "advice"), [("egoobjects", "links of EgoObjects expire"), ("dust", "duts, lvis")]
)
def test_what_cannot_be_downloaded_is_explained(mirror, tmp_path, source, advice):
    result = ocsod("download", source, "--mirror", mirror.url, check=False, cwd=tmp_path)
    assert (result.returncode, advice in result.stderr) == (1, True)
