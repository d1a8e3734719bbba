"""The splitter of byte streams: neither how bytes arrive nor a restart changes what it finds."""

import random
import zlib
from dataclasses import asdict
from itertools import pairwise

import orjson

from fragline.errors import Refusal
from fragline.mp4.splitter import Splitter
from fragline.mp4.verify import verify_init
from ingest.byte_stream.intake import is_parse_error, verify_piece
from tests.support.boxes import scan
from tests.system.fuzz.recordings import WORDS, fragmented, mutate, spans_of

__all__ = ["WORDS", "check", "mutate", "seeds"]

seeds = fragmented


def check(data):
    draw = random.Random(zlib.crc32(data))
    cuts = sorted(draw.randrange(len(data) + 1) for _ in range(draw.choice((1, 4, 30))))
    pieces, movie, ending = _split(data, [len(data)])
    assert _split(data, [*cuts, len(data)], movie=movie) == (pieces, movie, ending)
    assert all(piece for piece in pieces)
    assert all(before.stop == after.start for before, after in pairwise([range(0), *pieces]))
    if pieces[1:]:
        # A receiver that has stored a piece keeps nothing of the splitter but the offset.
        count = draw.randrange(1, len(pieces))
        resumed = Splitter.at(pieces[count].start, has_init=True)
        assert _split(data, [len(data)], resumed, movie)[0] == pieces[count:]
        _check_pieces([data[piece.start : piece.stop] for piece in pieces[1:]], movie)
    return bool(pieces[1:])


def _split(data, arrivals, splitter=None, movie=None):
    """Each arrival is a request of its own, after which the splitter is stored and loaded."""
    splitter, pieces = splitter or Splitter(), []
    try:
        for arrived in arrivals:
            while splitter.needed_until <= arrived:
                before = (splitter.offset, splitter.wanted_bytes, splitter.start)
                assert splitter.wanted_bytes <= 4 << 20
                piece = splitter.take(data[splitter.offset : splitter.needed_until], movie)
                assert (splitter.offset, splitter.wanted_bytes, splitter.start) != before
                assert splitter.offset >= before[0]
                if piece is not None:
                    movie = movie or verify_init(scan(data[piece.start : piece.stop])).movie
                    pieces.append(piece)
            splitter = Splitter(**orjson.loads(orjson.dumps(asdict(splitter))))
    except Refusal as refusal:
        assert is_parse_error(refusal)  # noqa: PT017
        return pieces, movie, refusal.message
    return pieces, movie, splitter


def _sizes_in(body, movie):
    """Of its samples, or None if the verifier refuses it."""
    try:
        groups = verify_piece(movie, scan(body)).groups
    except Refusal:
        return None
    return [size for group in groups for run in group.runs for size in run.sizes]


def _check_pieces(bodies, movie):
    for body in bodies:
        kinds = [kind for kind, *_ in spans_of(body)]
        assert None not in kinds
        assert b"moof" in kinds
        assert kinds[-1] == b"mdat"
    # Pieces that arrive together are verified as one body, in which none may go unseen.
    apart = [_sizes_in(body, movie) for body in bodies]
    if None not in apart and all(b"moof\0\0\0\x10mfhd" in body for body in bodies):
        together = _sizes_in(b"".join(bodies), movie)
        assert together in (None, [size for sizes in apart for size in sizes])
