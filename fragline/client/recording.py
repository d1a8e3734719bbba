"""Reads an MP4 or MOV, from a file or a pipe, as an init and the pieces that follow it.

A fragmented file is passed on byte for byte as it arrives. Any other is fragmented by stream copy.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, takewhile
from pathlib import Path
from typing import IO, NamedTuple

from fragline.errors import MediaError, Refusal
from fragline.mp4.boxes import BoxScanner, Header, box_at, check_top_level, invalid, read_header
from fragline.mp4.fragmenter import fragmented_init, plan_fragments, tracks_to_copy
from fragline.mp4.moof import read_moof
from fragline.mp4.movie import Movie, read_movie
from fragline.mp4.samples import TrackRun
from fragline.mp4.verify import MAX_BODY_BYTES, Init, verify_init
from fragline.mp4.write import fragment_header

MediaSource = str | os.PathLike[str] | IO[bytes]

_MOST_TRACKS_READ = 256
_FIRST_BOXES = frozenset(("ftyp", "moov", "mdat", "free", "skip", "wide", "pnot", "styp", "uuid"))
_CONVERT = "Other formats can be copied into one: ffmpeg -i INPUT -c copy video.mp4"


class Piece(NamedTuple):
    """A `moof` with its samples, or the boxes after the last."""

    data: bytes
    sample_count: int


class Recording(NamedTuple):
    init_bytes: bytes
    init: Init
    pieces: Iterator[Piece]
    byte_size: int | None  # of the source, if it is known
    warnings: list[str]  # what is left out; complete once `pieces` is exhausted


def name_of(source: MediaSource) -> str:
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else "stream"


@contextmanager
def open_recording(source: MediaSource) -> Iterator[Recording]:
    """Whatever is wrong with the media, then or later, is a `MediaError` that names it."""
    name = name_of(source)
    try:
        with ExitStack() as stack:
            is_path = isinstance(source, str | os.PathLike)
            file = stack.enter_context(Path(name).open("rb")) if is_path else source
            assert not isinstance(file, str | os.PathLike)
            yield _read(_Reader(file, stack), name)
    except OSError as error:
        raise MediaError(f"Cannot read {name}: {error.strerror or error}.") from error
    except Refusal as refusal:
        raise MediaError(f"{name}: {refusal.message} ({refusal.code})") from None


class _Reader:
    """Reads top-level boxes. A pipe is spooled, for as long as its start may be needed again."""

    def __init__(self, file: IO[bytes], stack: ExitStack) -> None:
        self.position = 0
        self.size: int | None = None
        self._file = file
        self._start = 0
        self._spool: IO[bytes] | None = None
        if file.seekable():
            self._start = file.tell()
            self.size = file.seek(0, os.SEEK_END) - self._start
            file.seek(self._start)
        else:
            self._spool = stack.enter_context(tempfile.SpooledTemporaryFile(4 << 20))  # noqa: SIM115

    def read(self, count: int) -> bytes:
        """Fewer only at the end."""
        chunks = []
        while count > 0 and (chunk := self._file.read(min(count, 16 << 20))):
            chunks.append(chunk)
            count -= len(chunk)
        data = b"".join(chunks)
        self.position += len(data)
        if self._spool:
            self._spool.write(data)
        return data

    def read_at(self, offset: int, count: int) -> bytes:
        self._file.seek(self._start + offset)
        self.position = offset
        return self.read(count)

    def header(self) -> tuple[Header | None, bytes]:
        offset, data = self.position, self.read(8)
        if data.startswith(b"\0\0\0\1"):
            data += self.read(8)
        header = read_header(data, 0, offset)
        if header:
            check_top_level(header, offset)
        return header, data

    def skip(self, count: int) -> None:
        if self.size is not None:
            self.read_at(min(self.position + count, self.size), 0)
        while self.size is None and count > 0 and (chunk := self.read(min(count, 1 << 20))):
            count -= len(chunk)

    def all_so_far(self) -> bytes:
        """From here on, a pipe is no longer spooled."""
        spool, self._spool = self._spool, None
        if spool is None:
            return self.read_at(0, self.position)
        spool.seek(0)
        return spool.read()

    def make_seekable(self) -> int:
        """Returns the size of the whole."""
        if self._spool:
            shutil.copyfileobj(self._file, self._spool)
            self.size, self._file, self._spool = self._spool.tell(), self._spool, None
        assert self.size is not None
        return self.size

    def has_only_zeros_left(self) -> bool:
        while chunk := self.read(1 << 20):
            if chunk.count(0) < len(chunk):
                return False
        return True


def _read(reader: _Reader, name: str) -> Recording:
    moov_offset, moov_bytes = _find_moov(reader, name)
    moov, warnings = box_at(moov_bytes, moov_offset), list[str]()
    movie = read_movie(moov, _MOST_TRACKS_READ)
    if movie.is_fragmented:
        init_bytes, moof_header = _up_to_first_moof(reader)
        pieces = _stored_pieces(reader, movie, moof_header, len(init_bytes), warnings)
    else:
        init_bytes = fragmented_init(moov, movie)
        pieces = _copied_pieces(reader, plan_fragments(moov, movie), warnings)
        for track_id in movie.tracks.keys() - {track.id for track in tracks_to_copy(movie)}:
            warnings.append(f"Track {track_id} is left out: a file has at most 8. (track_dropped)")
    scanner = BoxScanner()
    scanner.feed(init_bytes)
    init = verify_init(scanner.finish())
    if not init.samples.runs:
        first = next(pieces, None)
        if first is None:
            raise MediaError(f"{name} has no audio or video samples.")
        pieces = chain([first], pieces)
    return Recording(init_bytes, init, pieces, reader.size, warnings)


def _find_moov(reader: _Reader, name: str) -> tuple[int, bytes]:
    while True:
        offset = reader.position
        try:
            header, data = reader.header()
        except Refusal:
            header, data = None, b"?"
        if offset == 0 and not data:
            raise MediaError(f"{name} is empty.")
        if offset == 0 and (header is None or header.type not in _FIRST_BOXES):
            raise MediaError(f"{name} is not an MP4 or MOV file. {_CONVERT}")
        if header and header.type == "moov":
            data += _payload(reader, header, offset)
            if len(data) >= header.size:
                return offset, data
        if header is None or header.size == 0 or header.type in ("moov", "moof"):
            raise MediaError(f"{name} has no whole 'moov' box: it is unfinished, or cut short.")
        reader.skip(header.size - header.header_size)


def _payload(reader: _Reader, header: Header, offset: int) -> bytes:
    """Short of the header's size only if the source ends first."""
    left = None if reader.size is None else reader.size - reader.position
    if header.size <= MAX_BODY_BYTES or (left is not None and left < MAX_BODY_BYTES):
        size = min(header.size or MAX_BODY_BYTES, MAX_BODY_BYTES)
        payload = reader.read(size - header.header_size)
        if header.size or not reader.read(1):
            return payload
    raise Refusal("too_large", f"Box {header.type!a} at offset {offset} has over 256 MiB.")


def _up_to_first_moof(reader: _Reader) -> tuple[bytes, tuple[Header | None, bytes]]:
    while True:
        offset = reader.position
        header, data = reader.header()
        if header is None or header.type == "moof":
            return reader.all_so_far()[:offset], (header, data)
        if offset + header.size > MAX_BODY_BYTES:
            raise Refusal("too_large", "Over 256 MiB come before the first fragment.")
        _payload(reader, header, offset)


def _stored_pieces(
    reader: _Reader,
    movie: Movie,
    first: tuple[Header | None, bytes],
    sent_bytes: int,
    warnings: list[str],
) -> Iterator[Piece]:
    """A piece is given out once its samples are all there, with no wait for the box after it."""
    (header, data), boxes = first, list[bytes]()
    missing_bytes: int | None = None  # of the open `moof`'s samples
    offset, sample_count = sent_bytes, 0
    try:
        while header:
            data += _payload(reader, header, offset)
            if len(data) < header.size:
                break
            boxes.append(data)
            if header.type == "moof":
                runs, _ = read_moof(box_at(data, offset), movie)
                missing_bytes, sample_count = sum(sum(r.sizes) for r in runs), sum(map(len, runs))
            elif header.type == "mdat" and missing_bytes is not None:
                missing_bytes -= len(data) - header.header_size
                if missing_bytes <= 0:
                    yield Piece(b"".join(boxes), sample_count)
                    boxes, missing_bytes, sent_bytes = [], None, reader.position
            offset = reader.position
            if offset - sent_bytes > MAX_BODY_BYTES:
                raise invalid(header.type, offset - len(data), "ends a fragment of over 256 MiB")
            header, data = reader.header()
    except Refusal:
        if not reader.has_only_zeros_left():
            raise
    if boxes and missing_bytes is None:
        yield Piece(b"".join(boxes), 0)
        sent_bytes = offset
    if reader.position > sent_bytes:
        tail = f"The last {reader.position - sent_bytes} bytes are no whole fragment"
        warnings.append(f"{tail}, and are left out. (tail_dropped)")


def _copied_pieces(
    reader: _Reader, plans: Iterator[list[TrackRun]], warnings: list[str]
) -> Iterator[Piece]:
    size = reader.make_seekable()
    for number, planned in enumerate(plans):
        runs = [part for run in planned if (part := _part_within(run, size))]
        if runs:
            samples = (map(reader.read_at, run.offsets, run.sizes) for run in runs)
            data = b"".join(chain([fragment_header(number, runs)], *samples))
            yield Piece(data, sum(map(len, runs)))
        if sum(map(len, runs)) < sum(map(len, planned)):
            warnings.append(
                "The file is cut short, and ends before its last sample. (tail_dropped)"
            )
            return


def _part_within(run: TrackRun, size: int) -> TrackRun | None:
    if max(run.offsets) + max(run.sizes) <= size:
        return run
    samples = list(takewhile(lambda sample: sample.offset + sample.size <= size, run.samples()))
    return TrackRun.of(run.track_id, run.decode_time, samples) if samples else None
