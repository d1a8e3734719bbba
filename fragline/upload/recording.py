"""Reads a recording, from a file or a pipe, as an init and the pieces that follow it.

Every byte is passed on as it is. A fragmented MP4 is cut at its fragments. Any other format has no
init, and its pieces are plain bytes.
"""

import codecs
import io
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Literal, NamedTuple

from fragline.errors import MediaError, Refusal
from fragline.mp4.boxes import (
    FIRST_BOXES,
    MAX_HEADER_BOX_BYTES,
    START_OF_MOOF,
    Box,
    Header,
    box_at,
    check_top_level,
    read_header,
)
from fragline.mp4.cameras import MAX_INDEX_BYTES
from fragline.mp4.layout import layout_of
from fragline.mp4.movie import Movie, read_movie
from fragline.mp4.splitter import Splitter
from fragline.mp4.verify import MAX_BODY_BYTES, Init, verified_body
from fragline.upload.growing import EndJudge, GrowingFile, open_followed
from fragline.upload.local_file import ChangeWatch, read_at

MediaSource = str | os.PathLike[str] | IO[bytes]
# `best` refuses what is plainly no use to send. The other two are of an upload that has begun.
Form = Literal["best", "fragments", "bytes"]

_PLAIN_PIECE_BYTES = 64 << 10
_SNIFFED_BYTES = 512
_ANEW = "If an earlier Fragline began it, upload it anew, without resuming."


class Piece(NamedTuple):
    """A `moof` with its samples, the boxes after the last, or plain bytes."""

    data: bytes
    sample_count: int
    is_tail: bool = False  # it follows the fragments, and is no whole one


class Index(NamedTuple):
    """The `moov` of an ordinary MP4."""

    offset: int
    data: bytes
    is_late: bool  # it comes after the media, and so is sent ahead


class Recording(NamedTuple):
    init_bytes: bytes
    init: Init | None
    pieces: Iterator[Piece]
    byte_size: int | None  # of the source, if it is known
    moov: Index | None = None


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

    def index(self) -> Index | None:
        """Return the index of a source that is all there."""
        descriptor = self._file.descriptor if isinstance(self._file, GrowingFile) else None
        if descriptor is not None:
            return _index_of(partial(read_at, descriptor), os.fstat(descriptor).st_size)
        return None if self.size is None else _index_of(self.read_at, self.size)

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


def _read(reader: _Reader, name: str, form: Form) -> Recording:
    movie = None if form == "bytes" else _fragmented_movie(reader, form)
    if movie is None and form == "fragments":
        raise MediaError(f"{name} is no fragmented MP4, but its upload was begun as one. {_ANEW}")
    if movie is None:
        return _as_it_is(reader, name, form)
    init_bytes, head = _up_to_first_moof(reader)
    pieces = _stored_pieces(reader, movie, head, len(init_bytes))
    init = verified_body(init_bytes, None)
    assert isinstance(init, Init)
    if not init.samples.runs:
        first = next(pieces, None)
        if first is None or first.is_tail:
            raise MediaError(f"{name} has no audio or video samples.")
        pieces = chain([first], pieces)
    return Recording(init_bytes, init, pieces, reader.size)


def _as_it_is(reader: _Reader, name: str, form: Form) -> Recording:
    index, chunks, head = reader.index(), reader.from_the_start(), b""
    while len(head) < _SNIFFED_BYTES and (chunk := next(chunks, b"")):
        head += chunk
    if not head:
        raise MediaError(f"{name} is empty.")
    if form == "best" and _is_text(head[:_SNIFFED_BYTES]):
        raise MediaError(f"{name} is text, not audio or video.")
    pieces = (Piece(each, 0) for each in chain([head], chunks))
    return Recording(b"", None, pieces, reader.size, index)


def _index_of(read: Callable[[int, int], bytes], byte_count: int) -> Index | None:
    layout = layout_of(read, byte_count)
    if layout.moov_offset is None or layout.moov_size > MAX_INDEX_BYTES:
        return None
    is_late = layout.media_start is not None and layout.media_start <= layout.moov_offset
    moov = read(layout.moov_offset, layout.moov_size)
    with suppress(Refusal):
        if not box_at(memoryview(moov), 0).find("mvex"):
            return Index(layout.moov_offset, moov, is_late)
    return None


def _is_text(head: bytes) -> bool:
    # Worth knowing before a slow link carries it. All else is for the server to judge.
    text = codecs.getincrementaldecoder("utf-8-sig")("replace").decode(head)
    is_raw_video = text.startswith("YUV4MPEG2")
    return "\ufffd" not in text and "".join(text.split()).isprintable() and not is_raw_video


def _fragmented_movie(reader: _Reader, form: Form) -> Movie | None:
    """Return the tracks of an MP4 that the fragment protocol takes as it is."""
    if (moov := _find_moov(reader, passes_media=form == "fragments")) is None:
        return None
    try:
        movie = read_movie(moov)
    except Refusal as refusal:
        if refusal.code == "encrypted_media":
            raise
        return None
    return movie if movie.is_fragmented and (form == "fragments" or not movie.has_cuts) else None


def _find_moov(reader: _Reader, passes_media: bool) -> Box | None:
    """Return a `moov` that is whole. A pipe is not read through its media for it, unless asked."""
    while True:
        offset = reader.position
        try:
            header, data = reader.header()
        except Refusal:
            return None
        if header is None or (offset == 0 and header.type not in FIRST_BOXES):
            return None
        if header.type == "moov" and 0 < header.size <= MAX_HEADER_BOX_BYTES:
            data += _payload(reader, header, offset)
            return box_at(memoryview(data), offset) if len(data) == header.size else None
        is_far = header.type == "mdat" and reader.size is None and not passes_media
        if header.size == 0 or header.type in ("moov", "moof") or is_far:
            return None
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


def _stored_pieces(reader: _Reader, movie: Movie, head: bytes, start: int) -> Iterator[Piece]:
    """Yield each piece once its samples are all there, with no wait for the box after it."""
    splitter, held, damage = Splitter.at(start, has_init=True), bytearray(head), None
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
    except Refusal as refusal:
        damage = refusal
    if held and splitter.is_between_fragments(reader.position):
        yield Piece(bytes(held), 0)
    elif held:
        yield Piece(bytes(held), 0, is_tail=True)
        seen = bytes(held[splitter.offset - start + 8 :])
        has_fragment = START_OF_MOOF in seen
        while chunk := reader.read(_PLAIN_PIECE_BYTES):
            seen = seen[-len(START_OF_MOOF) :] + chunk
            has_fragment |= START_OF_MOOF in seen
            yield Piece(chunk, 0, is_tail=True)
        # After a power cut come zeros, or what the card held before. Damage in the middle is worse.
        if damage and has_fragment:
            raise damage
