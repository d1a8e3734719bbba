"""A stream's stored footage, by camera and time of day."""

from collections.abc import Iterator, Sequence

from sqlalchemy import Select, select

from fragline import resources as r
from fragline.errors import Refusal
from fragline.spans import Span, without
from store.clock.times import iso_time_of_day
from store.database import Reader, Row, select_as
from store.database.rows import JsonObject
from store.database.schema import cards, files, segments
from store.files.model import load_file, timeline_of
from store.files.new_files import STREAM
from store.files.wall_clock import WallClock
from store.fleet.tiling import Piece, pieces_of
from store.media.readings import begun_near
from store.states import FileState

_MOST_CAMERAS = 64


class Filmed(Row):
    """What a timeline needs of a file."""

    id: str
    status: FileState
    camera: str | None
    labels: dict[str, str] | None
    tracks: list[r.FileTrack]
    watermark_ms: int
    clock: JsonObject
    recorded_at_ms: int
    recorded_until_ms: int
    updated_at_ms: int
    request_id: str | None

    @property
    def length_ms(self) -> int:
        """Return how far its picture can be used, or its sound if it has none."""
        if self.status in ("failed", "deleted"):
            return 0
        video_ms = (track["duration_ms"] for track in self.tracks if track["type"] == "video")
        return next(video_ms, None) or self.watermark_ms

    def pieces(self, shown: Sequence[Span] | None = None) -> Iterator[Piece]:
        spans = [(0, self.length_ms)] if shown is None else shown
        return pieces_of(self.id, WallClock.load(self.clock), spans)


def check_stream_exists(reader: Reader, org_id: str, stream: str) -> None:
    if not reader.exists(STREAM, org_id=org_id, name=stream):
        raise Refusal("stream_not_found", f"No file or device has come as the stream {stream!r}.")


def check_cameras(reader: Reader, org_id: str, stream: str, wanted: Sequence[str]) -> None:
    known = _cameras_of(reader, org_id, stream)
    for camera in wanted:
        if camera not in known:
            has = f"It has: {', '.join(known)}." if known else "Its files name none."
            raise Refusal("camera_not_found", f"The stream has no camera {camera!r}. {has}")


def _cameras_of(reader: Reader, org_id: str, stream: str) -> list[str]:
    names, of_stream = list[str](), {"org_id": org_id, "stream": stream}
    first = select(files.c.camera).filter_by(**of_stream).order_by(files.c.camera).limit(1)
    # One step in the index for each name, however many files there are.
    while len(names) < _MOST_CAMERAS and (
        name := reader.value(first.where(files.c.camera > (names[-1] if names else "")))
    ):
        names.append(name)
    listed = reader.values(list, select(cards.c.cameras).filter_by(**of_stream))
    return sorted({*names, *(name for cameras in listed for name in cameras if name)})


def filmed_within(reader: Reader, org_id: str, stream: str, span: Span) -> list[Filmed]:
    """Return the files that reach into a span, or may yet, the failed and deleted too."""
    reaches = (files.c.recorded_until_ms > span[0]) | (files.c.status + "" == "receiving")
    return [
        file
        for is_near in begun_near(org_id, stream, span)
        for file in reader.all(Filmed, select_as(Filmed, files).where(is_near, reaches))
    ]


def exact_pieces(reader: Reader, filmed: Filmed) -> list[Piece]:
    """Return a file's pieces from its first picture on, and without the gaps within it."""
    if not filmed.length_ms:
        return []
    timeline = timeline_of(load_file(reader, filmed.id))
    video = next((each for each in timeline.tracks.values() if each.kind == "video"), None)
    if video is None or not video.shown_ticks:
        return list(filmed.pieces())
    to_ms, row = timeline.clock(video.id).to_ms, segments.c
    query = select(row.gap_from, row.presentation_start).where(row.gap_from.is_not(None))
    gaps = reader.all(tuple[int, int], query.filter_by(file_id=filmed.id, track_id=video.id))
    whole = (max(0, to_ms(video.shown_ticks.start)), filmed.length_ms)
    return list(filmed.pieces(without([whole], ((to_ms(a), to_ms(b)) for a, b in gaps))))


def latest_start_ms(reader: Reader, org_id: str, stream: str, camera: str | None) -> int | None:
    """Return when a camera's last recording that is stored began."""
    dated: Select[int] = select(files.c.filed_at_ms).where(files.c.recorded_at_ms.is_not(None))
    own = dated.filter_by(org_id=org_id, stream=stream, camera=camera, clip_id=None)
    start_ms: int | None = reader.value(own.order_by(files.c.filed_at_ms.desc()).limit(1))
    return start_ms


def shown_period(span: Span) -> r.Period:
    return {"from": iso_time_of_day(span[0]), "to": iso_time_of_day(span[1])}


def shown_piece(piece: Piece) -> r.Footage:
    start_ms, end_ms = piece.media_span
    times = shown_period(piece.span)
    return {**times, "file_id": piece.file_id, "start_ms": start_ms, "end_ms": end_ms}
