"""`ocsod serve`."""

import shlex
import shutil
import sysconfig
from pathlib import Path

from ocsod.cli.commands.options import ConfigArgument


def serve(config: ConfigArgument = None) -> None:
    """Serve the Prefect deployments that build, sync reviews, train saliency and evaluate the agent."""
    from ocsod.core.configuration import DEFAULT_CONFIG, load_config
    from ocsod.tasks.scenes import check_sources

    path = (config or DEFAULT_CONFIG).resolve()
    loaded = load_config(path, {})
    if loaded.sources:  # Training and evaluation need none.
        check_sources(loaded)

    from ocsod.flows.deployments import serve_deployments

    serve_deployments(path, loaded, _announce)


def _announce(url: str) -> None:
    from ocsod.cli.printing import say

    # Installed as a tool, ocsod puts only its own command on the PATH.
    ours = str(Path(sysconfig.get_path("scripts"), "prefect"))
    prefect = "prefect" if shutil.which("prefect") == ours else shlex.quote(ours)
    say(f"Prefect is at {url.removesuffix('/api')}. In another terminal, start a build with:")
    say()
    variables = f"PREFECT_API_URL={shlex.quote(url)} DO_NOT_TRACK=1"
    say(f"  {variables} {prefect} deployment run build-ocsodbench/default")
    say()
    say("Add --watch to wait, or -p 'settings={\"limit\": 100}' to override the config.")
