"""Reads a recording, from a file or a pipe, as an init and the pieces that follow it.

A fragmented MP4 is passed on byte for byte as it arrives, and an ordinary one is fragmented by
stream copy. Any other format has no init, and its pieces are plain bytes for the server to convert.
"""

import codecs
import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, takewhile
from pathlib import Path
from typing import IO, Literal, NamedTuple

from fragline.errors import MediaError, Refusal
from fragline.mp4.boxes import (
    FIRST_BOXES,
    Box,
    BoxScanner,
    Header,
    box_at,
    check_top_level,
    read_header,
)
from fragline.mp4.fragmenter import fragmented_init, plan_fragments, tracks_to_copy
from fragline.mp4.movie import MAX_TRACKS, Movie, read_movie
from fragline.mp4.samples import TrackRun
from fragline.mp4.splitter import Splitter
from fragline.mp4.verify import MAX_BODY_BYTES, Init, verify_init
from fragline.mp4.write import fragment_header
from fragline.upload.growing import EndJudge, open_followed
from fragline.upload.local_file import ChangeWatch

MediaSource = str | os.PathLike[str] | IO[bytes]
# `best` leaves a file with PCM audio to the server, which encodes that so that players take it.
# `early` prefers results during the upload. The other two leave no choice.
Form = Literal["best", "early", "fragments", "original"]
Warnings = list[tuple[str, str]]  # code and message

_MOST_TRACKS_READ = 256
_PLAIN_PIECE_BYTES = 64 << 10
_SNIFFED_BYTES = 512


class Piece(NamedTuple):
    """A `moof` with its samples, or the boxes after the last."""

    data: bytes
    sample_count: int


class Recording(NamedTuple):
    init_bytes: bytes
    init: Init | None
    pieces: Iterator[Piece]
    byte_size: int | None  # of the source, if it is known
    warnings: Warnings  # what is left out; complete once `pieces` is exhausted


def name_of(source: MediaSource) -> str:
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else "stream"


@contextmanager
def open_recording(
    source: MediaSource, form: Form = "best", follow: EndJudge | None = None
) -> Iterator[Recording]:
    """Open a recording. Whatever is wrong with it, now or later, is a `MediaError` naming it."""
    name = name_of(source)
    try:
        with ExitStack() as stack:
            if not isinstance(source, str | os.PathLike):
                file = source
            elif follow is None:
                file = stack.enter_context(Path(name).open("rb"))
            else:
                file = stack.enter_context(open_followed(Path(name), follow))
            yield _read(_Reader(file, stack), name, form)
    except OSError as error:
        raise MediaError(f"Cannot read {name}: {error.strerror or error}.") from error
    except Refusal as refusal:
        raise MediaError.about(name, refusal.message, refusal.code) from None


class _Reader:
    """Reads top-level boxes. A pipe is spooled, for as long as its start may be needed again."""

    def __init__(self, file: IO[bytes], stack: ExitStack) -> None:
        self.position = 0
        self.size: int | None = None
        self._file = file
        self._start = 0
        self._spool: IO[bytes] | None = None
        self._watch: ChangeWatch | None = None
        if file.seekable():
            self._start = file.tell()
            self.size = file.seek(0, os.SEEK_END) - self._start
            file.seek(self._start)
            with suppress(io.UnsupportedOperation, AttributeError):  # it is in memory
                self._watch = ChangeWatch(file.fileno(), name_of(file))
        else:
            self._spool = stack.enter_context(tempfile.SpooledTemporaryFile(4 << 20))  # noqa: SIM115

    def read(self, count: int) -> bytes:
        """Read that many bytes, or fewer at the end."""
        chunks = []
        while count > 0 and (chunk := self._file.read(min(count, 16 << 20))):
            chunks.append(chunk)
            count -= len(chunk)
        data = b"".join(chunks)
        self._check_unchanged()
        self.position += len(data)
        if self._spool:
            self._spool.write(data)
        return data

    def _check_unchanged(self) -> None:
        if self._watch:
            self._watch.check()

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
        """Return all that was read. From here on, a pipe is no longer spooled."""
        spool, self._spool = self._spool, None
        if spool is None:
            return self.read_at(0, self.position)
        spool.seek(0)
        return spool.read()

    def make_seekable(self) -> int:
        """Make the source seekable, and return its size in bytes."""
        if self._spool:
            shutil.copyfileobj(self._file, self._spool)
            self.size, self._file, self._spool = self._spool.tell(), self._spool, None
        assert self.size is not None
        return self.size

    def from_the_start(self) -> Iterator[bytes]:
        """Yield the whole source, each chunk as soon as it is there."""
        spool, self._spool = self._spool, None
        (spool or self._file).seek(0 if spool else self._start)
        for file in [spool, self._file] if spool else [self._file]:
            read = getattr(file, "read1", file.read)
            while chunk := read(_PLAIN_PIECE_BYTES):
                self._check_unchanged()
                yield chunk
        self._check_unchanged()

    def has_fragments_left(self, unread: bytes) -> bool:
        """Return whether any fragment follows. If none does, this reads to the end."""
        while not (is_found := b"moof\0\0\0\x10mfhd" in unread) and (more := self.read(1 << 20)):
            unread = unread[-12:] + more
        return is_found


def _read(reader: _Reader, name: str, form: Form) -> Recording:
    found = None if form == "original" else _fragmentable(reader, name, form)
    if found is None:
        return _as_it_is(reader, name, form)
    (moov, movie), warnings = found, Warnings()
    if movie.is_fragmented:
        init_bytes, head = _up_to_first_moof(reader)
        pieces = _stored_pieces(reader, movie, head, len(init_bytes), warnings)
    else:
        init_bytes = fragmented_init(moov, movie)
        pieces = _copied_pieces(reader, plan_fragments(moov, movie), warnings)
        for track_id in sorted(movie.tracks.keys() - {track.id for track in tracks_to_copy(movie)}):
            warnings.append(
                ("track_dropped", f"Track {track_id} is left out: a file has at most 8.")
            )
    scanner = BoxScanner()
    scanner.feed(init_bytes)
    init = verify_init(scanner.finish())
    if not init.samples.runs:
        first = next(pieces, None)
        if first is None:
            raise MediaError(f"{name} has no audio or video samples.")
        pieces = chain([first], pieces)
    return Recording(init_bytes, init, pieces, reader.size, warnings)


def _as_it_is(reader: _Reader, name: str, form: Form) -> Recording:
    chunks, head = reader.from_the_start(), b""
    while len(head) < _SNIFFED_BYTES and (chunk := next(chunks, b"")):
        head += chunk
    if not head:
        raise MediaError(f"{name} is empty.")
    if form != "original" and _is_text(head[:_SNIFFED_BYTES]):
        raise MediaError(f"{name} is text, not audio or video.")
    return Recording(b"", None, (Piece(each, 0) for each in chain([head], chunks)), reader.size, [])


def _is_text(head: bytes) -> bool:
    # Worth knowing before a slow link carries it. All else is for the server to judge.
    text = codecs.getincrementaldecoder("utf-8-sig")("replace").decode(head)
    is_raw_video = text.startswith("YUV4MPEG2")
    return "\ufffd" not in text and "".join(text.split()).isprintable() and not is_raw_video


def _fragmentable(reader: _Reader, name: str, form: Form) -> tuple[Box, Movie] | None:
    if (moov := _find_moov(reader, name)) is None:
        return None
    try:
        movie = read_movie(moov, _MOST_TRACKS_READ)
    except Refusal as refusal:
        if refusal.code == "unsupported_codec" and form != "fragments":
            return None
        raise
    if movie.has_cuts and form != "fragments":
        return None  # only a conversion can join the parts that its edit list shows
    if movie.is_fragmented:
        return (moov, movie) if len(movie.tracks) <= MAX_TRACKS else None
    has_pcm = any("pcm" in track.codec for track in movie.tracks.values() if track.is_media)
    return None if has_pcm and form == "best" else (moov, movie)


def _find_moov(reader: _Reader, name: str) -> Box | None:
    """Return the `moov`, or None if this is no MP4 or MOV."""
    while True:
        offset = reader.position
        try:
            header, data = reader.header()
        except Refusal:
            header = None
        if offset == 0 and (header is None or header.type not in FIRST_BOXES):
            return None
        if header and header.type == "moov":
            data += _payload(reader, header, offset)
            if len(data) >= header.size:
                return box_at(memoryview(data), offset)  # a long file's tables are not copied
        if header is None or header.size == 0 or header.type in ("moov", "moof"):
            raise MediaError(f"{name} has no whole 'moov' box: it is unfinished, or cut short.")
        reader.skip(header.size - header.header_size)


def _payload(reader: _Reader, header: Header, offset: int) -> bytes:
    """Read a box's payload, which is short only if the source ends first."""
    left = None if reader.size is None else reader.size - reader.position
    if header.size <= MAX_BODY_BYTES or (left is not None and left < MAX_BODY_BYTES):
        size = min(header.size or MAX_BODY_BYTES, MAX_BODY_BYTES)
        payload = reader.read(size - header.header_size)
        if header.size or not reader.read(1):
            return payload
    raise Refusal("too_large", f"Box {header.type!a} at offset {offset} has over 256 MiB.")


def _up_to_first_moof(reader: _Reader) -> tuple[bytes, bytes]:
    """Return the bytes before the first `moof`, and those that were read past them."""
    while True:
        offset = reader.position
        header, data = reader.header()
        if header is None or header.type == "moof":
            return reader.all_so_far()[:offset], data
        if offset + header.size > MAX_BODY_BYTES:
            raise Refusal("too_large", "Over 256 MiB come before the first fragment.")
        _payload(reader, header, offset)


def _stored_pieces(
    reader: _Reader, movie: Movie, head: bytes, start: int, warnings: Warnings
) -> Iterator[Piece]:
    """Yield each piece once its samples are all there, with no wait for the box after it."""
    splitter, held = Splitter.at(start, has_init=True), bytearray(head)
    try:
        while True:
            start = splitter.start
            held += reader.read(splitter.needed_until - start - len(held))
            if start + len(held) < splitter.needed_until:
                break
            wanted = bytes(held[splitter.offset - start : splitter.needed_until - start])
            if splitter.take(wanted, movie):
                yield Piece(bytes(held), splitter.sample_count)
                held.clear()
    except Refusal:
        # After a power cut come zeros, or whatever the card held before.
        if reader.has_fragments_left(bytes(held[splitter.offset - start + 8 :])):
            raise
    if held and splitter.is_between_fragments(reader.position):
        yield Piece(bytes(held), 0)
    elif held:
        tail = f"The last {reader.position - start} bytes are no whole fragment"
        warnings.append(("tail_dropped", f"{tail}, and are left out."))


def _copied_pieces(
    reader: _Reader, plans: Iterator[list[TrackRun]], warnings: Warnings
) -> Iterator[Piece]:
    size = reader.make_seekable()
    for number, planned in enumerate(plans):
        runs = [part for run in planned if (part := _part_within(run, size))]
        if runs:
            samples = (map(reader.read_at, run.offsets, run.sizes) for run in runs)
            data = b"".join(chain([fragment_header(number, runs)], *samples))
            yield Piece(data, sum(map(len, runs)))
        if sum(map(len, runs)) < sum(map(len, planned)):
            cut = "The file is cut short, and ends before its last sample."
            warnings.append(("tail_dropped", cut))
            return


def _part_within(run: TrackRun, size: int) -> TrackRun | None:
    if max(run.offsets) + max(run.sizes) <= size:
        return run
    samples = list(takewhile(lambda sample: sample.offset + sample.size <= size, run.samples()))
    return TrackRun.of(run.track_id, run.decode_time, samples) if samples else None
