"""Keeps a row for each annotation, in the transaction that gives its task its last status."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, and_, bindparam, select

from fragline.definitions import Definition
from fragline.outputs import Output
from fragline.spans import Span
from store.database import Transaction, text_index
from store.database.schema import FileRow, RunRow, SeriesRow, findings, series, tasks
from store.files.dating import lock_findings
from store.files.wall_clock import WallClock
from store.findings.rules import Series, fingerprints, label_bucket, tenths
from store.runs.inputs import corrected_kinds
from store.runs.model import steps_of

NewFinding = dict[str, Any]  # its columns

_OUTPUTS = select(tasks.c.core_start_ms, tasks.c.output).where(
    tasks.c.step_id == bindparam("step_id"),
    tasks.c.core_start_ms.in_(bindparam("cores_ms", expanding=True)),
)
_DELETE = findings.delete().where(
    findings.c.file_id == bindparam("of_file"),
    findings.c.start_ms.between(bindparam("from_ms"), bindparam("to_ms")),
    findings.c.step_id == bindparam("of_step"),
    findings.c.core_start_ms == bindparam("core_ms"),
)


def add(
    tx: Transaction, run: RunRow, file: FileRow, step_id: str, cores_ms: Sequence[int]
) -> list[NewFinding]:
    """Index the outputs of a step's tasks. The caller holds the run's lock."""
    offsets_ms = WallClock.load(file.clock).offsets_ms or [(0, file.filed_at_ms)]
    source = (file.org_id, file.stream, file.camera, run.pipeline_id, run.pipeline_version)
    owner = {"org_id": file.org_id, "file_id": file.id, "run_id": run.id, "step_id": step_id}
    ids: dict[Series, int] = {}
    rows: list[NewFinding] = []
    outputs = tx.all(tuple[int, Output | None], _OUTPUTS, step_id=step_id, cores_ms=cores_ms)
    for core_start_ms, output in sorted(outputs, key=lambda each: each[0]):
        found = output["annotations"] if output else []
        for each, fingerprint in zip(found, fingerprints(file.id, found), strict=True):
            label, confidence, start_ms = (
                each.get("label"),
                each.get("confidence"),
                each["start_ms"],
            )
            alike = Series(*source, each["kind"], label_bucket(label), tenths(confidence))
            anchor = bisect_right(offsets_ms, start_ms, key=lambda offset: offset[0])
            rows.append(
                {
                    **owner,
                    "series_id": ids.get(alike) or ids.setdefault(alike, alike.id),
                    "at_ms": start_ms + offsets_ms[anchor - 1][1],
                    "start_ms": start_ms,
                    "fingerprint": fingerprint,
                    "core_start_ms": core_start_ms,
                    "label": label,
                    "confidence": confidence,
                    **_words(each.get("text")),
                    "annotation": each,
                    "weight": 0,
                }
            )
    _add_series(tx, ids)
    tx.insert(findings, rows)
    return rows


def _words(text: str | None) -> dict[str, str | None]:
    if not (words := text_index.words_of(text) if text else []):
        return {"words": None, "word_keys": None}
    return {"words": f" {' '.join(words)} ", "word_keys": text_index.keys_of(words)}


def _add_series(tx: Transaction, wanted: Iterable[Series]) -> None:
    rows = ({"id": each.id, **each._asdict()} for each in wanted)
    tx.insert_missing(series, sorted(rows, key=lambda row: row["id"]))  # in one order for all


def correct(tx: Transaction, run: RunRow, definition: Definition, review_key: str) -> None:
    """Let an approved review's findings stand in for those of the kinds that it corrected.

    What it left out stays out, whichever run of the file reports it again.
    """
    ids = {row.key: row.id for row in steps_of(tx, run.id)}
    if not (kinds := corrected_kinds(tx, run.id, review_id := ids[review_key])):
        return
    of_file = findings.c.file_id == run.file_id
    tx.execute(findings.update().where(of_file, findings.c.step_id == review_id), weight=tx.now_ms)
    replaced = findings.update().where(
        of_file,
        findings.c.step_id.in_([ids[key] for key in definition.upstream[review_key]]),
        findings.c.corrected_by.is_(None),
        select(series.c.id)
        .where(series.c.id == findings.c.series_id, series.c.kind.in_(kinds))
        .exists(),
    )
    twin = findings.alias()
    is_kept = select(twin.c.id).where(is_twin(twin), twin.c.step_id == review_id).exists()
    tx.execute(replaced.where(is_kept), corrected_by=review_id, weight=-1)
    tx.execute(replaced, corrected_by=review_id, weight=tx.now_ms)


def is_twin(other: Any) -> ColumnElement[bool]:
    """Return the condition that a row of an alias is the same finding as the table's own."""
    names = ("file_id", "start_ms", "fingerprint")
    return and_(*(other.c[name] == findings.c[name] for name in names))


def discard(
    tx: Transaction, file_id: str, step_id: str, tasks_done: Collection[tuple[int, Span]]
) -> None:
    """Remove the findings of tasks that are done anew. Each has its core's start and its reach."""
    owner = {"of_file": file_id, "of_step": step_id}
    spans = [owner | {"core_ms": core, "from_ms": a, "to_ms": b} for core, (a, b) in tasks_done]
    tx.execute_each(_DELETE, spans)


def undo_corrections(tx: Transaction, file_id: str, review_step_id: str) -> None:
    replaced = findings.update().filter_by(file_id=file_id, corrected_by=review_step_id)
    tx.execute(replaced.values(corrected_by=None, weight=0))


def refile(tx: Transaction, file: FileRow) -> None:
    """Move a locked file's findings to the stream and the camera that it has now."""
    lock_findings(tx, file.id)
    its_own = select(findings.c.series_id).filter_by(file_id=file.id)
    for row in tx.all(SeriesRow, select(series).where(series.c.id.in_(its_own))):
        was = Series(*(getattr(row, name) for name in Series._fields))
        _add_series(tx, [now := was._replace(stream=file.stream, camera=file.camera)])
        in_series = (findings.c.file_id == file.id) & (findings.c.series_id + 0 == row.id)
        tx.execute(findings.update().where(in_series).values(series_id=now.id))
