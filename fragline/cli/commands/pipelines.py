"""`fragline pipelines` and `fragline versions`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fragline.cli.common import AsJson, DefinitionFile, PipelineName, Streams, group, in_loop
from fragline.cli.listing import Pages, listing
from fragline.cli.output import Columns, print_item, print_json, say
from fragline.client.async_client import AsyncClient
from fragline.definitions import Definition
from fragline.definitions.file import read_definition
from fragline.resources import Pipeline, PipelineVersion

pipelines = group()
versions = group("Add and read the versions of a pipeline.")

_PIPELINE: Columns[Pipeline] = {
    "id": lambda each: each["id"],
    "name": lambda each: each["name"],
    "version": lambda each: each["promoted_version"]["version"],
    "rollouts": lambda each: (
        ", ".join(f"{it['stream']}: {it['version']}" for it in each["rollouts"]) or None
    ),
    "steps": lambda each: ", ".join(each["promoted_version"]["definition"]["steps"]),
    "created": lambda each: each["created_at"],
    "archived": lambda each: each["archived_at"],
}
_VERSION: Columns[PipelineVersion] = {
    "version": lambda each: each["version"],
    "digest": lambda each: each["digest"],
    "steps": lambda each: ", ".join(each["definition"]["steps"]),
    "created": lambda each: each["created_at"],
}


@pipelines.command("check")
def check_definition(
    definition: Annotated[Path, typer.Argument(readable=False)], as_json: AsJson = False
) -> None:
    """Validate a definition without a server, and print its digest."""
    checked = Definition(read_definition(definition))
    if as_json:
        print_json({"digest": checked.digest, "definition": checked.normal_form})
    else:
        print(checked.digest)


@pipelines.command("create")
@in_loop
async def create_pipeline(
    name: str, definition: Annotated[Path, DefinitionFile], as_json: AsJson = False
) -> None:
    """Create a pipeline, with the definition as its version 1."""
    normal_form = read_definition(definition)
    async with AsyncClient() as client:
        print_item(await client.create_pipeline(name, normal_form), _PIPELINE, as_json)


@pipelines.command("list")
@listing(_PIPELINE)
async def list_pipelines(
    client: AsyncClient,
    include_archived: Annotated[bool, typer.Option("--include-archived")] = False,
) -> Pages[Pipeline]:
    """List pipelines, newest first."""
    return partial(client.list_pipelines, include_archived=include_archived)


@pipelines.command("get")
@in_loop
async def get_pipeline(pipeline: PipelineName, as_json: AsJson = False) -> None:
    """Show a pipeline and its promoted version. --json includes the definition."""
    async with AsyncClient() as client:
        print_item(await client.find_pipeline(pipeline), _PIPELINE, as_json)


@pipelines.command("archive")
@in_loop
async def archive_pipeline(pipeline: PipelineName, as_json: AsJson = False) -> None:
    """Stop a pipeline from taking new versions and runs, and free its name."""
    async with AsyncClient() as client:
        found = await client.find_pipeline(pipeline)
        print_item(await client.archive_pipeline(found["id"]), _PIPELINE, as_json)


@pipelines.command("promote")
@in_loop
async def promote_version(
    pipeline: PipelineName,
    number: Annotated[int | None, typer.Argument(min=1, metavar="[VERSION]")] = None,
    version: Annotated[int | None, typer.Option(min=1, help="Its number.")] = None,
    stream: Streams = None,
    as_json: AsJson = False,
) -> None:
    """Choose the version that runs use when they name none, for all streams or for some."""
    if not (chosen := number or version) or (number and version):
        raise typer.BadParameter("Give the version's number once.", param_hint="--version")
    async with AsyncClient() as client:
        found = await client.find_pipeline(pipeline)
        promoted = await client.promote_pipeline_version(found["id"], chosen, stream=stream)
    print_item(promoted, _PIPELINE, as_json)
    say(f"Version {chosen} is promoted: new runs{f' of {stream}' if stream else ''} use it.")


@versions.command("create")
@in_loop
async def create_version(
    pipeline: PipelineName,
    definition: Annotated[Path, DefinitionFile],
    promote: Annotated[bool, typer.Option(help="--no-promote saves it for a rollout.")] = True,
    as_json: AsJson = False,
) -> None:
    """Save a definition, and promote it. If a version already has it, that one is promoted."""
    normal_form = read_definition(definition)
    async with AsyncClient() as client:
        found = await client.find_pipeline(pipeline)
        version = await client.create_pipeline_version(found["id"], normal_form, promote=promote)
        was_saved = version["version"] <= found["latest_version"]["version"]
        if was_saved and promote:
            await client.promote_pipeline_version(found["id"], version["version"])
    print_item(version, _VERSION, as_json)
    what = "already has this definition, and is" if was_saved else "is saved and"
    outcome = f"{what} promoted: new runs use it" if promote else "has this definition"
    say(f"Version {version['version']} {outcome}.")


@versions.command("list")
@listing(_VERSION)
async def list_versions(client: AsyncClient, pipeline: PipelineName) -> Pages[PipelineVersion]:
    """List a pipeline's versions, newest first."""
    return partial(client.list_pipeline_versions, (await client.find_pipeline(pipeline))["id"])


@versions.command("get")
@in_loop
async def get_version(pipeline: PipelineName, version: int, as_json: AsJson = False) -> None:
    """Show one version. --json includes its definition."""
    async with AsyncClient() as client:
        found = await client.find_pipeline(pipeline)
        print_item(await client.get_pipeline_version(found["id"], version), _VERSION, as_json)
