"""`fragline reviews`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fragline.cli.common import AsJson, Cursor, Everything, Limit, group, in_loop
from fragline.cli.output import Columns, pages_from, print_item, print_page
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
@in_loop
async def list_reviews(
    status: str | None = None,
    run_id: Annotated[str | None, typer.Option("--run", "--run-id")] = None,
    limit: Limit = None,
    cursor: Cursor = None,
    everything: Everything = False,
    as_json: AsJson = False,
) -> None:
    """List reviews, newest first."""
    async with AsyncClient() as client:
        page = await pages_from(
            client.list_pipeline_reviews, limit, cursor, everything, status=status, run_id=run_id
        )
    print_page(page, _REVIEW, as_json)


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
