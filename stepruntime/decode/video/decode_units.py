"""Splits a track into units that each decode on their own.

A unit shows the pictures from one keyframe up to the next. In an open GOP the last of those come
after that next keyframe in decode order, so it is fed too. As no unit depends on another having
been decoded, a picture is the same whichever window asks for it, even in damaged media.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from stepruntime.decode.source import CodedPicture


class DecodeUnit(NamedTuple):
    feed: list[CodedPicture]  # in decode order; empty before the first keyframe
    shown: list[CodedPicture]  # in presentation order
    following: list[CodedPicture]  # the next GOP, in decode order
    preceding: list[CodedPicture]  # the GOP before, if it is of the same stream and was read


def _gops(pictures: Iterable[CodedPicture]) -> Iterator[list[CodedPicture]]:
    gop: list[CodedPicture] = []
    for picture in pictures:
        if picture.is_keyframe and gop:
            yield gop
            gop = []
        gop.append(picture)
    if gop:
        yield gop


def _leading(gop: list[CodedPicture]) -> list[CodedPicture]:
    # Those shown before their keyframe. Any after a step back in time are not of that kind.
    found = []
    for picture in gop[1:]:
        if picture.pts >= gop[0].pts:
            break
        found.append(picture)
    return found


def decode_units(pictures: Iterable[CodedPicture]) -> Iterator[DecodeUnit]:
    taken_count = 0  # of this GOP's leading pictures, by the unit before
    preceding: list[CodedPicture] = []
    for gop, following in pairwise(chain(_gops(pictures), [[]])):
        if not gop[0].is_keyframe:
            yield DecodeUnit([], _in_order(gop), following, [])
            continue
        is_same_stream = following and following[0].description == gop[0].description
        borrowed = _leading(following) if is_same_stream else []
        feed = [*gop, following[0], *borrowed] if borrowed else gop
        shown = _in_order([gop[0], *gop[1 + taken_count :], *borrowed])
        yield DecodeUnit(feed, shown, following, preceding)
        taken_count, preceding = len(borrowed), gop if is_same_stream else []


def _in_order(pictures: list[CodedPicture]) -> list[CodedPicture]:
    return sorted(picture for picture in pictures if picture.is_shown)
