"""A live stream's row: who holds its connection, which file it fills, and what it has seen."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select

from fragline.errors import Refusal
from fragline.mp4.verify import Fragment
from store.access import devices
from store.blobs import Extent
from store.database import Reader, Transaction, present
from store.database.base import lock_number
from store.database.schema import FileRow, KeyRow, StreamRow, files, pushed_hashes, runs, streams
from store.files import byte_streams, fragments
from store.files.dating import save_clock
from store.files.fragments import FileWarning, StoredBody
from store.files.model import add_warnings, find_file, load_file, lock_file
from store.files.new_files import STREAM, NewFile, insert_file, lock_stream
from store.files.wall_clock import WallClock
from store.runs.model import RunRequest, create_run

HEARTBEAT_MS = 5000
_GONE_MS = 4 * HEARTBEAT_MS  # a connection that has been quiet this long died with its process
_FILES_REMEMBERED = 256

_FILES_WITH_THIS_INIT = (
    select(files.c.id)
    .where(files.c.org_id == bindparam("org_id"), files.c.stream == bindparam("name"))
    .where(files.c.id >= bindparam("first_file_id"))
    .order_by(files.c.id.desc())
    .limit(_FILES_REMEMBERED)
)
_WAS_PUSHED = select(pushed_hashes.c.file_id).where(
    pushed_hashes.c.file_id.in_(_FILES_WITH_THIS_INIT),
    pushed_hashes.c.sha256 == bindparam("sha256"),
)
_ABANDONED = (
    select(streams.c.org_id, streams.c.name)
    .join(files, (files.c.org_id == streams.c.org_id) & (files.c.stream == streams.c.name))
    .where(files.c.status == "receiving", files.c.stage.is_(None), files.c.id == streams.c.file_id)
    .where(streams.c.is_continuing.is_(False), streams.c.seen_at_ms <= bindparam("cutoff_ms"))
)


class Push(NamedTuple):
    """One request."""

    key: KeyRow
    name: str  # of the stream
    new_file: NewFile
    pipeline: str | None  # its id or name
    roll_ms: int
    connection: str  # an id of its own


class StreamState(NamedTuple):
    stream: StreamRow
    file: FileRow | None  # the latest, which may be sealed

    @property
    def open_file(self) -> FileRow | None:
        return self.file if self.file and byte_streams.is_open(self.file) else None


def stream_signal(org_id: str, name: str) -> str:
    return f"stream:{lock_number(f'{org_id} {name}')}"  # a signal's name is one short word


def state_of(reader: Reader, org_id: str, name: str) -> StreamState:
    stream = reader.first(StreamRow, STREAM, org_id=org_id, name=name)
    if stream is None or stream.seen_at_ms is None:
        raise Refusal("stream_not_found")
    return StreamState(stream, find_file(reader, stream.file_id) if stream.file_id else None)


def latest_of(
    reader: Reader, org_id: str, name: str, now_ms: int
) -> tuple[StreamState, str | None]:
    """Return a stream with its newest file by any way in, and the id of that file's run."""
    stream = reader.first(StreamRow, STREAM, org_id=org_id, name=name)
    if stream is None:
        raise Refusal("stream_not_found")
    if is_connected(stream, now_ms):
        return state_of(reader, org_id, name), stream.run_id
    kept = select(files).filter_by(org_id=org_id, stream=name).where(files.c.status != "deleted")
    kept = kept.filter_by(first_camera_id=None, clip_id=None)
    file = reader.first(FileRow, kept.order_by(files.c.id.desc()).limit(1))
    if file is None or (file.id == stream.file_id and stream.run_id):
        return StreamState(stream, file), stream.run_id
    its_runs = select(runs.c.id).filter_by(file_id=file.id)
    return StreamState(stream, file), reader.value(its_runs.order_by(runs.c.id.desc()).limit(1))


def is_connected(stream: StreamRow, now_ms: int) -> bool:
    return stream.connection is not None and now_ms - present(stream.seen_at_ms) < _GONE_MS


def was_pushed(reader: Reader, stream: StreamRow, sha256: str) -> bool:
    since = {"org_id": stream.org_id, "name": stream.name, "first_file_id": stream.first_file_id}
    return reader.exists(_WAS_PUSHED, **since, sha256=sha256)


def claim(
    tx: Transaction, push: Push, silent_since_ms: int, reconnect_ms: int
) -> StreamState | None:
    """Take a stream, or return None and ask the connection that holds it to store all and go."""
    org_id = push.key.org_id
    stream = lock_stream(tx, org_id, push.name)
    live = LockedStream(tx, stream)
    is_abandoned = live.file and live.is_abandoned(reconnect_ms)
    if live.file and not is_abandoned and not devices.owns(push.key, live.file):
        raise Refusal("forbidden", "The stream's open file is not this device's. Let it end first.")
    is_held = stream.connection != push.connection and is_connected(stream, tx.now_ms)
    if is_held and present(stream.seen_at_ms) > silent_since_ms:
        if not stream.is_wanted:
            tx.update(streams, org_id, push.name, is_wanted=True)
            tx.wakes.add(stream_signal(org_id, push.name))
        return None
    if is_abandoned:
        live.end_file()
    live.change(connection=push.connection, is_wanted=False, error=None)
    return live.save()


def commit(
    tx: Transaction, push: Push, commit_count: int, work: Callable[["LockedStream"], object]
) -> tuple[StreamState, list[Extent]]:
    """Change a stream, and return the unused bytes too. A repeat of one count changes nothing."""
    stream = lock_stream(tx, push.key.org_id, push.name)
    if stream.commit_count == commit_count + 1 and stream.connection in (None, push.connection):
        return state_of(tx, stream.org_id, stream.name), []
    if stream.connection != push.connection:
        raise Refusal("stream_taken_over")
    live = LockedStream(tx, stream)
    work(live)
    return live.save(), live.unused_extents


def abandoned(reader: Reader, cutoff_ms: int) -> Sequence[tuple[str, str]]:
    return reader.all(tuple[str, str], _ABANDONED, cutoff_ms=cutoff_ms)


def end_if_abandoned(tx: Transaction, org_id: str, name: str, reconnect_ms: int) -> None:
    stream = lock_stream(tx, org_id, name)
    live = LockedStream(tx, stream)
    if live.is_abandoned(reconnect_ms):
        live.end_file()
        live.change(connection=None, commit_count=stream.commit_count + 1)  # not a holder's next
        live.save()


class LockedStream:
    """A stream and its open file, both locked, as one transaction changes them."""

    def __init__(self, tx: Transaction, stream: StreamRow) -> None:
        self.tx = tx
        self.unused_extents: list[Extent] = []
        self._stream: dict[str, Any] = dict(vars(stream))
        self._latest = lock_file(tx, stream.file_id) if stream.file_id else None

    @property
    def file(self) -> FileRow | None:
        return self._latest if self._latest and byte_streams.is_open(self._latest) else None

    @property
    def filling(self) -> FileRow:
        """Return the open file, or refuse if a user has sealed or deleted it meanwhile."""
        assert self._latest
        return byte_streams.check_open(self._latest)

    def is_abandoned(self, reconnect_ms: int) -> bool:
        stream = self._stream
        limit_ms = max(reconnect_ms, _GONE_MS) if stream["connection"] else reconnect_ms
        return not stream["is_continuing"] and self.tx.now_ms - stream["seen_at_ms"] >= limit_ms

    def change(self, **columns: Any) -> None:
        self._stream |= columns

    def save(self) -> StreamState:
        org_id, name = self._stream["org_id"], self._stream["name"]
        self.change(seen_at_ms=self.tx.now_ms, commit_count=self._stream["commit_count"] + 1)
        not_ours = ("org_id", "name", "last_file_id", "reported_id", "silence_told_ms")
        columns = {column: self._stream[column] for column in self._stream.keys() - not_ours}
        self.tx.update(streams, org_id, name, **columns)
        if self._stream["connection"] is None:
            self.tx.wakes.add(stream_signal(org_id, name))
        return StreamState(self.tx.one(StreamRow, STREAM, org_id=org_id, name=name), self._latest)

    def reload(self) -> None:
        self._latest = load_file(self.tx, self._stream["file_id"])

    def start_file(self, push: Push, file_id: str, new: NewFile, pipeline: str | None) -> None:
        self.end_file()
        file = insert_file(self.tx, push.key.org_id, file_id, new)
        clock = WallClock.load(file.clock)
        clock.clues.follows_ms = self._latest.recorded_at_ms if self._latest else None
        save_clock(self.tx, file, clock)
        self.change(file_id=file_id, run_id=None, pipeline=None)
        self.reload()
        self.start_run(push, pipeline)

    def start_run(self, push: Push, pipeline: str | None) -> None:
        """Start the file's run. If the pipeline was archived, warn and keep the footage."""
        if pipeline is None or self._stream["run_id"]:
            return
        self.change(pipeline=pipeline)
        try:
            pipeline_id = devices.permitted_pipeline(self.tx, push.key, pipeline).id
            request = RunRequest(pipeline_id, None, self.filling.id, push.name)
            self.change(run_id=create_run(self.tx, push.key.org_id, request, None)[0].run.id)
        except Refusal as refusal:
            self.warn(("run_not_started", refusal.message, 1))

    def end_file(self) -> None:
        if self.file:
            self.settle_cut(was_sent_again=False)
            self._latest = byte_streams.end_upload(self.tx, self.filling)
        self.change(cut=None, is_continuing=False)

    def move_past(self, offset: int, has_init: bool = True) -> None:
        self.unused_extents += byte_streams.move_past(self.tx, self.filling, offset, has_init)
        self.reload()

    def append(self, body: StoredBody, fragment: Fragment, hashes: Sequence[str]) -> None:
        file = self.filling
        fragments.store_fragment(self.tx, file.id, file.fragment_count, body, fragment)
        self.tx.insert_missing(pushed_hashes, [{"file_id": file.id, "sha256": h} for h in hashes])
        self.change(is_replaying=False)
        self.reload()

    def note_cut(self, cut: Mapping[str, object] | None) -> None:
        """Note a cut fragment. An earlier one stays, as this may only have been a repeat."""
        self.change(cut=self._stream["cut"] or cut)

    def settle_cut(self, was_sent_again: bool) -> None:
        """Warn of a fragment that a break cut off, unless the next connection has brought it."""
        if (cut := self._stream["cut"]) and not was_sent_again:
            message = f"The stream broke off {cut['byte_size']} bytes into a fragment."
            self.warn(("tail_dropped", message, 1))
        self.change(cut=None)

    def warn(self, warning: FileWarning) -> None:
        add_warnings(self.tx, self.filling.id, [warning])
        self.reload()
