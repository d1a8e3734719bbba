"""Makes fragments of an ordinary MP4 that a conversion has written, or is about to splice."""

import os
from collections.abc import Iterator
from itertools import chain
from typing import IO, NamedTuple

from fragline.errors import Refusal
from fragline.mp4.boxes import Box, box_at
from fragline.mp4.cameras import MAX_INDEX_BYTES, read_cameras
from fragline.mp4.groups import most_sample_bytes, plan_groups
from fragline.mp4.layout import layout_of
from fragline.mp4.movie import Movie
from fragline.mp4.sample_table import Cursor
from fragline.mp4.write import fragment_header, init_segment
from fragline.upload.recording import Piece

Notice = tuple[str, str, int]  # a warning's code, message and count

_MAX_USER_DATA_BYTES = 1 << 20


class Fragmented(NamedTuple):
    """One camera of the file."""

    movie: Movie
    init_bytes: bytes
    pieces: Iterator[Piece]


def fragmented(file: IO[bytes], notices: list[Notice]) -> list[Fragmented]:
    """Return an ordinary MP4's cameras, or none for any other file. Reading adds to `notices`."""

    def read_at(offset: int, count: int) -> bytes:
        file.seek(offset)
        return file.read(count)

    def pieces_of(movie: Movie) -> Iterator[Piece]:
        cursors, faults, byte_count = {n: Cursor() for n in movie.tracks}, list[Refusal](), 0
        groups = plan_groups(moov, movie, cursors, layout.media_within(size), faults.append)
        for number, runs in enumerate(groups):
            byte_count += sum(sum(run.sizes) for run in runs)
            if byte_count > most_sample_bytes(size):
                raise moov.invalid("lists the same bytes as samples again and again")
            samples = (map(read_at, run.offsets, run.sizes) for run in runs)
            data = b"".join(chain([fragment_header(number, runs)], *samples))
            yield Piece(data, sum(map(len, runs)))
        notices.extend(("tail_dropped", fault.message, 1) for fault in faults[:1])

    layout = layout_of(read_at, size := file.seek(0, os.SEEK_END))
    if layout.moov_offset is None or layout.moov_size > MAX_INDEX_BYTES:
        return []
    try:
        moov = box_at(memoryview(read_at(layout.moov_offset, layout.moov_size)), layout.moov_offset)
        movies, left_out = read_cameras(moov)
    except Refusal:
        return []
    if movies[0].is_fragmented:
        return []
    notices += [("track_dropped", message, 1) for message in left_out]
    return [Fragmented(movie, _init_of(moov, movie), pieces_of(movie)) for movie in movies]


def _init_of(moov: Box, movie: Movie) -> bytes:
    udta = moov.find("udta")
    user_data = bytes(udta.payload) if udta and udta.size <= _MAX_USER_DATA_BYTES else b""
    return init_segment(list(movie.tracks.values()), movie.timescale, movie.created_s, user_data)
