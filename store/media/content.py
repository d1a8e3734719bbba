"""A file as it was uploaded: the fragments that its sender made, and then its parts."""

from collections.abc import AsyncIterator, Sequence

from sqlalchemy import select

from fragline.resources import ContentPiece
from store.database import Reader, present
from store.database.schema import INIT_INDEX, FileRow, FragmentRow, PartRow, parts
from store.files.byte_streams import is_open
from store.files.parts import parts_from, parts_owner_id
from store.media.integrity import item_of
from store.media.reader import Media, Piece
from store.media.samples import Slice
from store.media.segments import last_at_or_before, read_fragments
from store.media.tracks import Rendition
from store.paging import PageRequest, RowPage


def content_bytes(file: FileRow) -> int:
    # An open file's unfinished fragment is left out, as it is about to move or be dropped.
    has_settled = file.is_kept_whole or not is_open(file)
    return _fragment_bytes(file) + (int(file.part_bytes) if has_settled else 0)


def content(media: Media, file: FileRow) -> Rendition:
    return Rendition(content_bytes(file), lambda offset, size: read(media, file, offset, size))


async def read(media: Media, file: FileRow, offset: int, size: int) -> AsyncIterator[bytes]:
    """Yield any span of what is stored, an unfinished fragment included."""
    split = _fragment_bytes(file)
    if offset < split:
        first, first_offset = await media.database.read(_locate, file, offset)
        count = min(size, split - offset)
        async for chunk in media.read(_fragments(media, file, first), offset - first_offset, count):
            yield chunk
    lead = lead_of_parts(file)
    span = range(max(offset, split) + lead, offset + size + lead)
    async for chunk in read_parts(media, parts_owner_id(file), span):
        yield chunk


def page_of_pieces(
    reader: Reader, file: FileRow, page: PageRequest
) -> tuple[list[ContentPiece], RowPage[FragmentRow | PartRow]]:
    """Return each stored piece's place and hash, in order. The cursor is the next one's offset."""
    offset, split, lead = int(page.after or 0), _fragment_bytes(file), lead_of_parts(file)
    rows: Sequence[FragmentRow | PartRow]
    if offset < split:
        first = _locate(reader, file, offset)[0]
        last = min(first + page.limit, file.fragment_count)
        rows = stored = read_fragments(reader, file.id, first, last)
        offsets = [present(fragment.file_offset) for fragment in stored]
    else:
        query = select(parts).filter_by(file_id=parts_owner_id(file))
        query = query.where(parts.c.start >= offset + lead)
        rows = found = reader.all(PartRow, query.order_by(parts.c.start).limit(page.limit))
        offsets = [part.start - lead for part in found]
    pieces: list[ContentPiece] = [
        {"offset": offsets[n], "byte_size": rows[n].byte_size, "sha256": rows[n].sha256}
        for n in range(len(rows))
    ]
    end = offsets[-1] + rows[-1].byte_size if rows else None
    return pieces, RowPage(rows, None if end == split + file.part_bytes else end)


def _fragment_bytes(file: FileRow) -> int:
    return 0 if file.is_kept_whole else int(file.byte_size)


def lead_of_parts(file: FileRow) -> int:
    """Return how far the sender's count is ahead of the file's, once a live push reconnects."""
    return int(file.received_bytes - file.part_bytes - _fragment_bytes(file))


def _locate(reader: Reader, file: FileRow, offset: int) -> tuple[int, int]:
    """Return the fragment that holds the byte, and where it starts."""

    def offset_of(number: int) -> int:
        return present(read_fragments(reader, file.id, number, number + 1)[0].file_offset)

    first = last_at_or_before(range(INIT_INDEX, file.fragment_count), offset, offset_of)
    return first, offset_of(first)


async def _fragments(media: Media, file: FileRow, first: int) -> AsyncIterator[Piece]:
    while first < file.fragment_count:
        rows = await media.database.read(read_fragments, file.id, first, file.fragment_count)
        for row in rows:
            yield Slice(item_of(row), 0, row.byte_size)
        first += len(rows)


def read_parts(media: Media, file_id: str, span: range) -> AsyncIterator[bytes]:
    async def pieces() -> AsyncIterator[Piece]:
        offset = span.start
        while offset < span.stop:
            for part in await media.database.read(parts_from, file_id, offset):
                skipped = offset - part.start
                yield Slice(item_of(part), skipped, part.byte_size - skipped)
                offset = part.start + part.byte_size

    return media.read(pieces(), 0, len(span))
