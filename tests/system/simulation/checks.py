"""The promises: as rows change, as answers come, and once all is over."""

import hashlib
import json
from functools import partial

from store.states import FILE, TASK
from tests.support.boxes import AUDIO, VIDEO
from tests.support.templates import against
from tests.system.simulation.model import FINISHED, Model, Window, without_attempt
from tests.system.simulation.plan import DECODED

_IS_LATE = "(SELECT files.late_count FROM files JOIN runs ON file_id = files.id AND runs.id = {})"
_LACKED_INPUT = (
    "(new.status = 'cancelled' AND EXISTS (SELECT 1 FROM steps"
    " WHERE run_id = new.run_id AND (id <> new.step_id OR new.is_ordered) AND failed_window_count))"
)
# Each is a table, a change to a row of it that must never be made, and the promise.
_NEVER = [
    ("tasks", against(TASK), "A task changes its state as the table says."),
    ("files", against(FILE), "A file changes its state as the table says."),
    ("files", "new.watermark_ms < old.watermark_ms", "A file's watermark never falls."),
    ("files", "new.fragment_count < old.fragment_count", "No fragment is taken back."),
    ("files", "old.status = 'deleted' AND new.status <> 'deleted'", "A deleted file stays so."),
    (
        "steps",
        "new.watermark_ms < old.watermark_ms AND new.status <> 'pending'",
        "Only a retry lowers a step's watermark.",
    ),
    (
        "runs",
        "old.status IN ('succeeded', 'filtered') AND new.status <> old.status"
        " AND NOT EXISTS (SELECT 1 FROM run_events WHERE run_id = new.id"
        " AND topic = 'pipeline_window.completed' AND data ->> 'status' = 'failed')",
        "A run that ended well, with no failed window, stays so.",
    ),
    (
        "tasks",
        "old.status = 'succeeded' AND (new.status <> old.status OR new.output IS NOT old.output)"
        f" AND NOT {_IS_LATE.format('new.run_id')} AND NOT {_LACKED_INPUT}",
        "A window has one result, unless its input was late or had failed.",
    ),
    (
        "tasks",
        "new.output ->> '$.metadata.attempt' <> new.attempt"
        " OR old.outcome IS NULL AND new.outcome IS NOT NULL"
        " AND new.error ->> 'code' = 'decoder_killed'"
        " AND new.error ->> 'message' <> 'In attempt ' || new.attempt",
        "A result comes from the attempt that is under way.",
    ),
    (
        "tasks",
        "old.outcome = 'succeeded' AND new.output IS NOT old.output AND new.status <> 'cancelled'",
        "The first result of an attempt wins.",
    ),
    ("tasks", "new.attempt > new.attempts_before + 3", "A window gets three attempts."),
    (
        "tasks",
        "new.status = 'failed' AND new.attempt < new.attempts_before + 3"
        " AND new.error ->> 'code' NOT IN ('doomed', 'review_expired')"
        " AND new.error ->> 'message' NOT LIKE '%answered 400%'",
        "What may be tried again is.",
    ),
    (
        "tasks",
        "new.status = 'succeeded' AND old.status <> new.status AND"
        " min(new.core_start_ms, coalesce(new.output ->> '$.annotations[0].start_ms', 1e9))"
        " < (SELECT watermark_ms FROM steps WHERE id = new.step_id)",
        "Below a step's watermark its output is final.",
    ),
    (
        "runs",
        "old.awaits_admission AND NOT new.awaits_admission AND (SELECT max_in_flight FROM batches)"
        " < (SELECT count(*) FROM runs WHERE completed_at_ms IS NULL AND NOT awaits_admission)",
        "A batch keeps to its limit.",
    ),
]
_TRIGGERS = [
    *(
        f"AFTER UPDATE ON {table} WHEN {change} BEGIN SELECT broken({number}); END"
        for number, (table, change, _) in enumerate(_NEVER)
    ),
    "AFTER UPDATE ON tasks WHEN old.status = 'pending'"
    " AND new.status NOT IN ('pending', 'cancelled')"
    " BEGIN SELECT started(new.run_id, new.step_id, new.core_start_ms); END",
]
_TASKS = "SELECT tasks.*, key FROM tasks JOIN steps ON steps.id = step_id WHERE steps.run_id = ?"


def _is_planned(error):
    return error["code"] in ("doomed", "review_expired") or "answered 400" in error["message"]


class Checks:
    def __init__(self, world):
        self.file_ids, self.asked_to_delete, self.decisions = [], set(), {}
        self._world, self._plan, self._expect = world, world.plan, world.expect
        self._rows = world.disk.rows
        self._models = [Model(world.plan, file) for file in world.plan.files]
        self._started, self._acknowledged = [], {}
        driver = world.disk.driver
        driver.create_function("broken", 1, lambda n: world.expect(False, _NEVER[n][2]))
        driver.create_function("started", 3, lambda *task: self._started.append(task))
        for number, trigger in enumerate(_TRIGGERS):
            driver.execute(f"CREATE TRIGGER check_{number} {trigger}")

    def acknowledged(self, file_id, bodies, receipt):
        self._acknowledged[file_id] = max(bodies, self._acknowledged.get(file_id, []), key=len)
        if self._file(file_id)["status"] != "deleted":  # whose delete may still be under way
            self._check_stored(file_id)
        stored_ms = self._file(file_id)["watermark_ms"]
        self._expect(receipt.watermark_ms <= stored_ms, "A watermark that was told is stored.")

    def sealed(self, file_id):
        self._expect(self._file(file_id)["status"] != "receiving", "A seal that was told holds.")

    def check_starts(self):
        while self._started:
            self._check_start(*self._started.pop())

    def has_failed_as_planned(self, run_id):
        (run,) = self._rows("SELECT * FROM runs WHERE id = ?", run_id)
        if run["status"] != "failed":
            return False
        # One that failed before late media came has results that only a retry makes again.
        is_current = run["late_count"] == self._file(run["file_id"])["late_count"]
        error, file = json.loads(run["error"]), self._planned_file(run["file_id"])
        if error["code"] == "late_media":
            self._expect(file.has_late_audio, "Only late media fails a run as late.")
            self._world.counts["late media"] += 1
            return False
        # While a file arrives, a window can run out of attempts before another fails the run.
        failed = (row for row in self._rows(_TASKS, run_id) if row["status"] == "failed")
        others = (row for row in failed if not self._plan.by_key[row["key"]].continues)
        errors = [error, *(json.loads(row["error"]) for row in others)]
        return is_current and all(map(_is_planned, errors))

    def at_end(self, heard):
        made = self._rows("SELECT * FROM runs")
        counts = (len(self._rows("SELECT id FROM files")), len(made))
        self._expect(
            counts == (len(self._plan.files), len(self._plan.run_files)),
            "A repeated request makes nothing twice.",
        )
        for file_id in self.file_ids:
            self._check_stored(file_id)
        decided = dict(map(tuple, self._rows("SELECT id, status FROM reviews")))
        self._expect(self.decisions.items() <= decided.items(), "A decision that was told holds.")
        for run in made:
            self._world.counts[f"runs {run['status']}"] += 1
            if run["file_id"] in self.asked_to_delete:
                self._expect(not self._rows(_TASKS, run["id"]), "A delete leaves no result.")
            else:
                self._check_result(run)
                self._check_events(run, heard)
            self._check_findings(run)

    def _file(self, file_id):
        return self._rows("SELECT * FROM files WHERE id = ?", file_id)[0]

    def _planned_file(self, file_id):
        return self._plan.files[self.file_ids.index(file_id)]

    def _model(self, file_id):
        return self._models[self.file_ids.index(file_id)]

    def _check_stored(self, file_id):
        query = "SELECT * FROM fragments WHERE file_id = ? AND number >= 0 ORDER BY number"
        rows, file = self._rows(query, file_id), self._file(file_id)
        if file["status"] == "deleted":
            self._expect(file_id in self.asked_to_delete, "Only a delete deletes.")
            self._expect(not rows, "A delete leaves no fragment.")
            return
        bodies = self._acknowledged.get(file_id, [])
        if self._planned_file(file_id).form != "fragments":
            parts = self._rows("SELECT * FROM parts WHERE file_id = ? ORDER BY start", file_id)
            stored = b"".join(map(self._bytes_of, parts))
            is_kept = self._planned_file(file_id).recording.startswith(stored)
            self._expect(is_kept and len(stored) >= len(bodies), "No acknowledged byte is lost.")
            return
        self._expect(
            file["fragment_count"] >= len(bodies)
            and [*map(self._bytes_of, rows[: len(bodies)])] == bodies
            and all(
                row["sha256"] == hashlib.sha256(body).hexdigest()
                for row, body in zip(rows, bodies, strict=False)
            ),
            "Nothing that was acknowledged is lost.",
        )

    def _bytes_of(self, row):
        path = self._world.folder / row["blob_key"]
        return path.read_bytes()[row["blob_offset"] :][: row["byte_size"]] if path.exists() else b""

    def _check_start(self, run_id, step_id, core_start_ms):
        rows = partial(self._rows, uncommitted=True)
        tasks = {(row["key"], row["core_start_ms"]): row for row in rows(_TASKS, run_id)}
        steps = {row["key"]: row for row in rows("SELECT * FROM steps WHERE run_id = ?", run_id)}
        step = self._plan.by_key[next(key for key in steps if steps[key]["id"] == step_id)]
        of_run = "SELECT files.* FROM files JOIN runs ON file_id = files.id AND runs.id = ?"
        (file,) = rows(of_run, run_id)
        model, task = self._model(file["id"]), tasks[step.key, core_start_ms]
        window = Window(task["start_ms"], core_start_ms, task["end_ms"])
        for need in map(self._plan.by_key.get, step.needs):
            awaited = [(need.key, w.core_start_ms) for w in model.awaited(step, window, need)]
            self._expect(
                steps[need.key]["status"] in FINISHED
                or all(each in tasks and tasks[each]["status"] in FINISHED for each in awaited),
                "No window starts before those that it needs have finished.",
            )
        earlier = (
            row for (key, at_ms), row in tasks.items() if key == step.key and at_ms < core_start_ms
        )
        self._expect(
            not step.is_ordered
            or all(row["status"] in (*FINISHED, "cancelled") for row in earlier),
            "An ordered step has one window at a time.",
        )
        self._expect(self._has_media(step, window, file), "No window starts before its media.")

    def _has_media(self, step, window, file):
        if not step.shape or file["duration_ms"] is not None:
            return file["status"] == "ready" or bool(step.shape)
        planned = self._planned_file(file["id"])
        if planned.form != "fragments":
            query = "SELECT sum(sample_count) FROM segments WHERE file_id = ?"
            ((count,),) = self._rows(query, file["id"], uncommitted=True)
            return planned.fragments[count // 2 - 1][VIDEO][1] >= window.end_ms
        arrived = planned.fragments[: file["fragment_count"]]
        tracks = (VIDEO,) if step.type in DECODED else (VIDEO, AUDIO) * (step.type == "endpoint")
        is_stalled = planned.has_late_audio and len(arrived) == 4
        return all(
            any(track in spans and spans[track][1] >= window.end_ms for spans in arrived)
            for track in tracks
            if not (is_stalled and track == AUDIO)
        )

    def _check_result(self, run):
        model, rows = self._model(run["file_id"]), self._rows(_TASKS, run["id"])
        found = {(row["key"], row["core_start_ms"]): row for row in rows}
        self._same(run["status"], model.run_status, "the run's status")
        is_cut_short = run["status"] == "failed"
        for step in self._rows("SELECT * FROM steps WHERE run_id = ?", run["id"]):
            key, status = step["key"], step["status"]
            if status != "cancelled" or not is_cut_short:
                self._same(status, model.statuses[key].replace("fatal", "failed"), key)
            for window in model.windows[key]:
                row = found.pop((key, window.core_start_ms), None)
                if row is None or row["status"] == "cancelled":
                    may_be_missing = status in ("skipped", "failed", "cancelled")
                    self._expect(may_be_missing, f"Each window has a result: {key} {window}")
                else:
                    self._check_window(step, row, window)
        self._same([*found], [], "windows that the model lacks")

    def _check_window(self, step, row, window):
        output = row["output"] and without_attempt(json.loads(row["output"]))
        self._same(
            (row["start_ms"], row["end_ms"], row["status"], output),
            (
                window.start_ms,
                window.end_ms,
                window.status.replace("fatal", "failed"),
                window.output,
            ),
            f"{step['key']} at {window.core_start_ms}",
        )
        if step["type"] == "sample_frames" and row["status"] == "succeeded":
            query = "SELECT * FROM frames WHERE step_id = ? AND core_start_ms = ?"
            frames = self._rows(query, step["id"], window.core_start_ms)
            kept = [*map(self._bytes_of, frames)]
            self._expect(kept == [b"jpeg"], "A window's frames are stored, once.")

    def _check_findings(self, run):
        outputs = (r["output"] for r in self._rows(_TASKS, run["id"]) if r["status"] == "succeeded")
        made = [mark for text in outputs if text for mark in json.loads(text)["annotations"]]
        rows = self._rows("SELECT annotation FROM findings WHERE run_id = ?", run["id"])
        indexed = sorted((json.loads(text) for (text,) in rows), key=str)
        self._expect(indexed == sorted(made, key=str), "Each annotation is indexed, once.")

    def _same(self, found, expected, what):
        promise = f"A run ends as the model does: {what} is {found}, and not {expected}."
        self._expect(found == expected, promise)

    def _check_events(self, run, heard):
        events = self._rows("SELECT * FROM run_events WHERE run_id = ? ORDER BY 2", run["id"])
        sequences = [each["sequence"] for each in events]
        self._expect(sequences == [*range(1, run["event_count"] + 1)], "Events leave no gap.")
        told = [json.loads(e["data"]) for e in events if e["topic"] == "pipeline_window.completed"]
        has_failures = any(e["status"] == "failed" for e in told)
        is_mended = has_failures and any(e["topic"] == "pipeline_run.retried" for e in events)
        told = [(e["step_key"], e["window"]["index"]) for e in told if e["status"] == "succeeded"]
        tasks = [row for row in self._rows(_TASKS, run["id"]) if row["window_index"] is not None]
        results = [
            (row["key"], row["window_index"]) for row in tasks if row["status"] == "succeeded"
        ]
        if is_mended or self._planned_file(run["file_id"]).has_late_audio:  # some are made again
            self._expect(set(results) <= set(told), "Each result is told.")
        else:
            self._expect(sorted(told) == sorted(results), "Each result is told once.")
        of_run = {
            (run["id"], e["sequence"]) for e in events if e["topic"].startswith("pipeline_run")
        }
        self._expect(not self._plan.has_webhook or of_run <= heard, "Each webhook is delivered.")
