"""Gives each further camera of a recording its file, with the runs that the upload asked for."""

from collections.abc import Sequence

from sqlalchemy import select

from fragline.errors import Refusal
from store.database import Transaction
from store.database.schema import FileRow, RunRow, files, runs
from store.files.model import add_warnings, change_status, emit_watermark, load_file
from store.files.new_files import insert_sibling
from store.runs.model import RunRequest, create_run


def add_cameras(tx: Transaction, first: FileRow, sibling_ids: Sequence[str]) -> None:
    """Make the other cameras' files. The caller has locked the first's."""
    if not sibling_ids or first.sibling_ids:
        return
    ids = [first.id, *sibling_ids]
    for number, sibling_id in enumerate(sibling_ids, 2):
        insert_sibling(tx, first, sibling_id, str(number))
    tx.update(files, first.id, camera=first.camera or "1")
    for file_id in ids:
        tx.update(files, file_id, sibling_ids=[each for each in ids if each != file_id])
    for run in _runs_of(tx, first.id):
        if run.completed_at_ms is None:
            for sibling_id in sibling_ids:
                _repeat(tx, run, sibling_id)


def revive(tx: Transaction, file: FileRow) -> None:
    """Take up a file that failed for want of an index, and start anew the runs that it failed."""
    change_status(tx, file, "receiving", error=None)
    emit_watermark(tx, load_file(tx, file.id))
    for run in _runs_of(tx, file.id):
        if run.error and run.error["code"] == "file_failed":
            _repeat(tx, run, file.id)


def _runs_of(tx: Transaction, file_id: str) -> list[RunRow]:
    return tx.all(RunRow, select(runs).filter_by(file_id=file_id).order_by(runs.c.id))


def _repeat(tx: Transaction, run: RunRow, file_id: str) -> None:
    request = RunRequest(run.pipeline_id, run.pipeline_version, file_id, run.external_id)
    try:
        create_run(tx, run.org_id, request, None)
    except Refusal as refusal:  # the pipeline was archived, and the footage comes first
        add_warnings(tx, file_id, [("run_not_started", refusal.message, 1)])
