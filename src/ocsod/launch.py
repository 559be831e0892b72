"""Running a build: in the process of a command, or in a child process for a Python caller.

Prefect reconfigures logging when it is imported, several libraries read their telemetry switches from the
environment, and a build runs event loops of its own. A child process keeps all of that from the caller.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ocsod.core.configuration import find_config, load_config, overrides
from ocsod.core.environment import USER_ERRORS, fit_libraries_to_a_build, turn_telemetry_off
from ocsod.core.progress import log, terminal_progress
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.summary import Summary

# The caller's import path comes last, so that a `datasets` package beside its script hides no library.
_CHILD = "import sys; sys.path += sys.argv[2:]; from ocsod.launch import _child; _child(sys.argv[1])"


def build(
    config: str | Path | None = None,
    *,
    endpoint: str | Sequence[str] | None = None,
    model: str | Path | None = None,
    **settings: object,
) -> Summary:
    """Build or update a release, as `ocsod build` does, and return its summary.

    Args:
        config: A TOML file. The default is `./ocsod.toml`, if there is one.
        endpoint: The server of both models, or a list of replicas.
        model: The name of both models. With no endpoint, it runs on this machine.
        settings: Config keys that override the file's, such as `limit=50` or `filter={"min_area": 0.01}`.

    Raises:
        OcsodError: The build stopped, or it left the release as it was so that no rows would be lost.
    """
    path = find_config(None if config is None else Path(config).expanduser())
    given = overrides(path, settings, endpoint, model)
    until = load_config(path, given).until
    summary = _in_child(path, given)
    if summary.withheld and until is None:
        raise OcsodError(f"The release was left as it was: {summary.withheld}.")
    return summary


def run_build(config_file: Path | None, settings: dict[str, Any]) -> Summary:
    """Build in this process, which must be ocsod's own. `settings` comes from `overrides`."""
    from ocsod.tasks.preflight import preflight

    fit_libraries_to_a_build()
    config = load_config(config_file, settings)
    # Prefect's log still goes to its UI. The terminal has the progress bars, and an error as one message.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    logging.raiseExceptions = False
    try:
        with preflight(config):  # The flow checks this too, but Prefect takes seconds to start.
            if _needs_prefect(config):
                return _run_flow(config, config_file, settings)
            from ocsod.flows.stages import Supervisor, build_release

            with terminal_progress() as show:
                return build_release(config, config_file, settings, Supervisor(show))
    except KeyboardInterrupt:
        log.print("Stopped. Every reply so far is saved, and the same command resumes from here.")
        raise


def _needs_prefect(config: BuildConfig) -> bool:
    """Return whether a server is named that would show the run, or the build uses Ray or a second flow."""
    if config.ray.address or config.saliency.after_build:
        return True
    if config.prefect.api_url or os.environ.get("PREFECT_API_URL"):
        return True
    # Importing Prefect takes seconds, so it is asked only if one of the files that it reads has a URL.
    home = Path(os.environ.get("PREFECT_HOME", "~/.prefect"))
    profiles = Path(os.environ.get("PREFECT_PROFILES_PATH", home / "profiles.toml")).expanduser()
    files = profiles, Path(".env"), Path("prefect.toml"), Path("pyproject.toml")
    if not any(file.is_file() and b"url" in file.read_bytes().lower() for file in files):
        return False
    from ocsod.flows.server import named_server

    return bool(named_server(config.prefect))


def _run_flow(config: BuildConfig, config_file: Path | None, settings: dict[str, Any]) -> Summary:
    from ocsod.flows.build import NotPublishedError
    from ocsod.flows.build import build as build_flow
    from ocsod.flows.server import prefect_server

    with prefect_server(config.prefect, lasting=False):
        try:
            summary = build_flow(config_file, settings)
        except NotPublishedError as error:
            return error.summary
    assert isinstance(summary, Summary)
    return summary


def _in_child(config_file: Path | None, settings: dict[str, Any]) -> Summary:
    """The child stops when its standard input closes: after Ctrl-C, or when this process is killed."""
    with tempfile.TemporaryDirectory(prefix="ocsod-") as folder:
        Path(folder, "request").write_bytes(pickle.dumps((config_file, settings)))
        # A terminal can show progress bars. A notebook shows only what is written to `sys.stderr`.
        with subprocess.Popen(
            [sys.executable, "-P", "-c", _CHILD, folder, *sys.path],
            stdin=subprocess.PIPE,
            stdout=sys.stderr if sys.stderr.isatty() else subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        ) as child:
            try:
                _relay_output(child)
            except KeyboardInterrupt:
                assert child.stdin
                child.stdin.close()
                _relay_output(child)
                raise
        if not (result := Path(folder, "result")).exists():
            raise OcsodError(f"The build's process ended with status {child.returncode}. See its log above.")
        outcome: Summary | OcsodError = pickle.loads(result.read_bytes())
    if isinstance(outcome, OcsodError):
        raise outcome
    return outcome


def _relay_output(child: subprocess.Popen[str]) -> None:
    for line in child.stdout or ():
        print(line, end="", file=sys.stderr, flush=True)
    child.wait()


def _child(folder: str) -> None:
    def stop_with_parent() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGINT)

    turn_telemetry_off()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=stop_with_parent, daemon=True).start()
    outcome: Summary | OcsodError
    try:
        outcome = run_build(*pickle.loads(Path(folder, "request").read_bytes()))
    except USER_ERRORS as error:
        outcome = OcsodError(str(error))
    except KeyboardInterrupt:
        return
    Path(folder, "result").write_bytes(pickle.dumps(outcome))
