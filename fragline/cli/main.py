"""The `fragline` command."""

import sys
from importlib.metadata import entry_points
from typing import Annotated

import typer

from fragline import __version__
from fragline.cli.commands import (
    access,
    batches,
    endpoints,
    files,
    pipelines,
    reviews,
    runs,
    sync,
    upload,
    webhooks,
)
from fragline.cli.common import group
from fragline.cli.output import say
from fragline.errors import FraglineError, PipelineApiError, Refusal


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print("fragline", __version__)
        raise typer.Exit


def _options(
    _: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version)
    ] = False,
) -> None:
    """Run a pipeline on video while it is still uploading.

    Start with: fragline run VIDEO

    Commands that talk to a server read FRAGLINE_HOST and FRAGLINE_TOKEN.
    """


def _pipelines_group() -> typer.Typer:
    """Return `pipelines`, with all that is done with a pipeline under it as well as at the top."""
    whole = group("Create, promote and archive pipelines, and work with their runs.")
    whole.add_typer(pipelines.pipelines)
    whole.command()(upload.upload)
    for name, commands in {
        "versions": pipelines.versions,
        "runs": runs.app,
        "batches": batches.app,
        "reviews": reviews.app,
        "endpoints": endpoints.app,
    }.items():
        whole.add_typer(commands, name=name)
    return whole


def create_app() -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for extension in entry_points(group="fragline.commands"):
        app.add_typer(extension.load())
    app.command()(upload.upload)
    app.command()(sync.sync)
    app.command()(access.audit)
    app.command()(access.usage)
    app.add_typer(_pipelines_group(), name="pipelines")
    app.add_typer(pipelines.versions, name="versions")
    app.add_typer(runs.app, name="runs")
    app.add_typer(files.app, name="files")
    app.add_typer(endpoints.app, name="endpoints")
    app.add_typer(reviews.app, name="reviews")
    app.add_typer(batches.app, name="batches")
    app.add_typer(webhooks.app, name="webhooks")
    return app


def main() -> None:
    try:
        create_app()(prog_name="fragline")
    except FraglineError as error:
        say(f"error: {error}", "red")
        for issue in error.issues if isinstance(error, Refusal | PipelineApiError) else ():
            say(f"  {issue['path'] or '(top)'}: {issue['message']} ({issue['code']})")
        sys.exit(1)
