"""The `ocsod` command."""

import atexit
import gc
import re
import sys
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperOption

import ocsod
from ocsod.cli.commands import (
    build,
    download,
    evaluate,
    evaluate_fixations,
    export,
    inspect,
    predict,
    pseudolabel,
    publish,
    review,
    train,
)
from ocsod.core.environment import USER_ERRORS, turn_telemetry_off


class _Command(TyperCommand):
    """Names arguments as the docs do. Typer would add braces and Python types, such as `<list[Path]>`."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        names = (_name(each) if each.required else f"[{_name(each)}]" for each in self._arguments())
        return ["[OPTIONS]", *names]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments = [(_name(each), each.help) for each in self._arguments()]
        options = [_option_row(each, ctx) for each in self.get_params(ctx) if isinstance(each, TyperOption)]
        for title, rows in (("Arguments", arguments), ("Options", list(filter(None, options)))):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def _arguments(self) -> list[TyperArgument]:
        return [each for each in self.params if isinstance(each, TyperArgument)]


def _name(argument: TyperArgument) -> str:
    name = (argument.metavar or argument.name or "").strip("[].").upper()
    return name if argument.nargs == 1 else f"{name}..."


def _option_row(option: TyperOption, ctx: Any) -> tuple[str, str] | None:
    def value(typed: re.Match[str]) -> str:
        choices = re.search(r"[\w-]+(\|[\w-]+)+", typed[0])
        return choices[0] if choices else (option.name or "").upper()

    row = option.get_help_record(ctx)
    return row and (re.sub("<.*>", value, row[0]), row[1])


def _group(help: str, commands: Mapping[str, Callable[..., None]]) -> typer.Typer:
    group = typer.Typer(
        help=help,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name, command in commands.items():
        group.command(name, cls=_Command)(command)
    return group


app = _group(
    "Turn segmentation datasets into observer-centric saliency data.",
    {
        "demo": build.demo,
        "init": build.init,
        "download": download.download,
        "preview": build.preview,
        "build": build.build,
        "serve": build.serve,
        "review": review.review,
        "status": inspect.status,
        "explain": inspect.explain,
        "browse": inspect.browse,
        "report": inspect.report,
        "pseudolabel": pseudolabel.pseudolabel,
        "predict": predict.predict,
        "agent": predict.agent,
        "export": export.export,
        "publish": publish.publish,
        "hydrate": publish.hydrate,
    },
)
app.add_typer(
    _group(
        "Train a model on a release.",
        {"saliency": train.train_saliency, "agent": train.train_agent},
    ),
    name="train",
)
app.add_typer(
    _group(
        "Score masks, fixation maps, the agent or a dataset.",
        {
            "masks": evaluate.evaluate_masks,
            "fixations": evaluate_fixations.evaluate_fixations,
            "gaze": evaluate_fixations.evaluate_gaze,
            "agent": evaluate.evaluate_agent,
            "dataset": evaluate.evaluate_dataset,
        },
    ),
    name="evaluate",
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"ocsod {ocsod.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    turn_telemetry_off()
    gc.set_threshold(50_000)  # At the usual 700, collecting takes a fifth of the time of importing Prefect.
    atexit.register(gc.freeze)  # Python would otherwise spend over a second at exit on torch's objects.
    try:
        app()
    except USER_ERRORS as error:
        sys.exit(f"error: {error}")
