"""`fragline reviews`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from fragline.cli.common import AsJson, group, in_loop
from fragline.cli.listing import Pages, listing
from fragline.cli.output import Columns, print_item
from fragline.client.async_client import AsyncClient
from fragline.errors import Refusal
from fragline.json_file import read_json_file
from fragline.resources import PipelineReview

app = group("List and decide reviews.")

_REVIEW: Columns[PipelineReview] = {
    "id": lambda each: each["id"],
    "status": lambda each: each["status"],
    "run": lambda each: each["run_id"],
    "step": lambda each: each["step_key"],
    "expires": lambda each: each["expires_at"],
}
_IN_FULL: Columns[PipelineReview] = {
    **_REVIEW,
    "file": lambda each: each["file_id"],
    "instructions": lambda each: each["instructions"],
    "inputs": lambda each: ", ".join(each["input_namespaces"]) or None,
    "decided by": lambda each: each["decided_by"],
    "corrected kinds": lambda each: ", ".join(each["reviewed_kinds"]) or None,
    "reason": lambda each: each["reason"],
}


@app.command("list")
@listing(_REVIEW)
async def list_reviews(
    client: AsyncClient,
    status: str | None = None,
    run_id: Annotated[str | None, typer.Option("--run", "--run-id")] = None,
) -> Pages[PipelineReview]:
    """List reviews, newest first."""
    return partial(client.list_pipeline_reviews, status=status, run_id=run_id)


@app.command("get")
@in_loop
async def get_review(review_id: str, as_json: AsJson = False) -> None:
    """Show a review. 'fragline runs outputs' shows its inputs."""
    async with AsyncClient() as client:
        print_item(await client.get_pipeline_review(review_id), _IN_FULL, as_json)


@app.command("approve")
@in_loop
async def approve_review(
    review_id: str,
    patch: Annotated[
        Path | None,
        typer.Option(metavar="FILE", readable=False, help="JSON: annotations, reviewed_kinds."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Let the run go on, with corrections if there are any."""
    corrections = _read_patch(patch) if patch else None
    async with AsyncClient() as client:
        review = await client.approve_pipeline_review(review_id, metadata_patch=corrections)
    print_item(review, _IN_FULL, as_json)


def _read_patch(path: Path) -> dict[str, Any]:
    raw, issues = read_json_file(path, "invalid_request")
    if issues or not isinstance(raw, dict):  # to take it for no corrections would approve too much
        raise Refusal("invalid_request", f"{path} must be one object with 'annotations'.", issues)
    return raw


@app.command("reject")
@in_loop
async def reject_review(review_id: str, reason: str | None = None, as_json: AsJson = False) -> None:
    """Skip the steps that wait for the review."""
    async with AsyncClient() as client:
        print_item(await client.reject_pipeline_review(review_id, reason=reason), _IN_FULL, as_json)
