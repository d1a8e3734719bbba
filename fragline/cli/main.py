"""The `fragline` command."""

import sys
from importlib.metadata import entry_points
from typing import Annotated

import typer

from fragline import __version__
from fragline.cli.commands import (
    access,
    batches,
    clips,
    endpoints,
    files,
    findings,
    pipelines,
    reviews,
    runs,
    sharing,
    streams,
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


def create_app() -> typer.Typer:
    app = group(has_completion=True)
    app.callback()(_options)
    for extension in entry_points(group="fragline.commands"):
        app.add_typer(extension.load())
    app.command()(upload.upload)
    app.command()(sync.sync)
    app.command()(findings.findings)
    app.command()(access.audit)
    app.command()(access.usage)
    of_pipelines = group("Create, promote and archive pipelines, and work with their runs.")
    of_pipelines.add_typer(pipelines.pipelines)
    of_pipelines.command()(upload.upload)
    app.add_typer(of_pipelines, name="pipelines")
    for parent in (app, of_pipelines):
        parent.add_typer(pipelines.versions, name="versions")
        parent.add_typer(runs.app, name="runs")
        parent.add_typer(endpoints.app, name="endpoints")
        parent.add_typer(reviews.app, name="reviews")
        parent.add_typer(batches.app, name="batches")
    app.add_typer(files.app, name="files")
    app.add_typer(streams.app, name="streams")
    app.add_typer(clips.app, name="clips")
    app.add_typer(sharing.shares, name="shares")
    app.add_typer(sharing.manifests, name="manifests")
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
