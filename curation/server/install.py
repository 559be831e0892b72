"""Label Studio's own Python environment. Its pins (pyarrow, the SDK) clash with ocsod's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from uv import find_uv_bin

from ocsod.core.progress import log
from ocsod.schemas.errors import OcsodError

VERSION = "1.23.2"
DATABASE = "label_studio.sqlite3"

_INHERITED = ("HOME", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "PATH", "SYSTEMROOT", "TMPDIR")
"""Label Studio reads bare names such as HOST, DEBUG and CI, and has no use for the user's keys."""
_SETTINGS = {
    "COLLECT_ANALYTICS": "false",
    "DISABLE_SIGNUP_WITHOUT_LINK": "true",
    "ENABLE_LOCAL_FILES_STORAGE": "false",
    "FEATURE_FLAGS_OFFLINE": "true",
    "FRONTEND_SENTRY_DSN": "",
    "LATEST_VERSION_CHECK": "false",
    "LOCAL_FILES_SERVING_ENABLED": "false",
    "SENTRY_DSN": "",
    # A task stays locked to whoever opened it, by default for a day after they have gone home.
    "TASK_LOCK_TTL": "1800",
    "USE_NGINX_FOR_UPLOADS": "false",
}


def installed() -> Path:
    """Return the environment's folder, and make it on first use. Workspaces copy its blank database."""
    cache = user_cache_path("ocsod", ensure_exists=True)
    folder = cache / f"label-studio-{VERSION}-{sys.implementation.cache_tag}"
    with FileLock(cache / "label-studio.lock"):
        if not ((folder / "complete").exists() and _python(folder).exists()):
            log.print(f"Installing Label Studio {VERSION} in {folder}. This happens once, and takes 800 MB.")
            shutil.rmtree(folder, ignore_errors=True)
            _uv(cache, "venv", "--python", sys.executable, folder)
            _uv(cache, "pip", "install", "--python", _python(folder), f"label-studio=={VERSION}")
            with launch(folder, folder / "blank", folder / "install.log") as migration:
                if migration.wait():
                    raise OcsodError(f"Label Studio does not run here. {folder / 'install.log'} says why.")
            (folder / "complete").touch()
    return folder


def launch(folder: Path, data: Path, log_file: Path, *address: str) -> subprocess.Popen[bytes]:
    """Start `main.py`. Its docstring describes its input and output."""
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    with log_file.open("wb") as errors:
        return subprocess.Popen(
            [_python(folder), "-I", Path(__file__).with_name("main.py"), *address],
            env=inherited | _SETTINGS | {"BASE_DATA_DIR": str(data.resolve())},
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,  # Ctrl+C must leave it up for the last sync.
        )


def _python(folder: Path) -> Path:
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def _uv(cache: Path, *arguments: str | Path) -> None:
    done = subprocess.run([find_uv_bin(), "--quiet", *arguments], cwd=cache, capture_output=True, text=True)
    if done.returncode:
        raise OcsodError(
            f"Cannot install Label Studio:\n{done.stderr.strip()}\nCheck the network and run the command "
            "again. For a package mirror, set UV_DEFAULT_INDEX."
        )
