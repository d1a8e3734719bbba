"""The file that a step makes. Each write is fenced by the step's lease."""

from pathlib import PurePosixPath

from fragline.errors import FraglineError
from store.database import Transaction
from store.database.schema import FileRow
from store.files import fragments
from store.files.model import (
    empty_file,
    fail_file,
    hold_on,
    load_file,
    lock_file,
    made_from,
    mark_ready,
)
from store.files.new_files import NewFile, insert_file
from store.ids import new_id
from store.runs import tasks
from store.runs.tasks import Task

_LONGEST_STEM = 200


class RenderLostError(FraglineError):
    """The attempt is over, or its file was deleted."""


def begin(
    tx: Transaction, source: FileRow, task: Task, models: dict[str, list[str]]
) -> tuple[FileRow, list[str]]:
    """Make the render's file. Return it, and the ids of those that earlier attempts left."""
    lock_file(tx, source.id)  # which its deletion locks first, to find all that was made from it
    maker = (task.run_id, task.step.key)
    left = [
        lock_file(tx, each.id)
        for each in made_from(tx, source.id)
        if (each.source_run_id, each.source_step_key) == maker and each.status == "receiving"
    ]
    if not tasks.hold(tx, task.lease):
        raise RenderLostError
    deleted_ids = [each.id for each in left if discard(tx, each.id)]
    filename = f"{PurePosixPath(source.filename).stem[:_LONGEST_STEM]}-redacted.mp4"
    made_by = {"source_file_id": source.id, "source_run_id": maker[0], "source_step_key": maker[1]}
    line = {"origin_id": source.origin_id or source.id, "models": models}
    new = NewFile(filename, upload_method="step")
    file = insert_file(tx, source.org_id, new_id(), new, None, **made_by, **line)
    return file, deleted_ids


def hold(tx: Transaction, file_id: str, task: Task) -> None:
    if lock_file(tx, file_id).status != "receiving" or not tasks.hold(tx, task.lease):
        raise RenderLostError


def finish(tx: Transaction, file_id: str, task: Task) -> FileRow:
    """Seal a render and make it `ready`, before any output names it."""
    hold(tx, file_id, task)
    fragments.seal(tx, file_id)
    if (file := load_file(tx, file_id)).status == "processing":
        mark_ready(tx, file)
    return file


def discard(tx: Transaction, file_id: str) -> bool:
    """Delete or fail half a render, and return whether its blobs are to go."""
    file = lock_file(tx, file_id)
    if hold_on(file):
        if file.status == "receiving":
            fail_file(tx, file_id, "render_incomplete", "It is half made, and kept for its hold.")
        return False
    if file.status in ("receiving", "failed"):
        empty_file(tx, file)
    return file.status in ("receiving", "failed", "deleted")
