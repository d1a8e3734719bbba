"""Which of a file's media a token opens. No I/O.

A scope is a few words joined by hyphens, such as `playback` or `track1-index-clip0to5000`. It is
part of what a token signs.
"""

import re
from collections.abc import Iterable

from fragline.spans import Span

EVERYTHING = ""
TRACKS = "tracks"
FRAMES = "frames"
INDEX = "index"
SCOPE_PATTERN = "[a-z0-9-]{1,200}"

# By the first part of a URL's path after the file's id.
_BY_PATH = {
    "content": "content",
    "tracks": TRACKS,
    "telemetry": "telemetry",
    "index": TRACKS,
    "pipeline-frames": FRAMES,
    **dict.fromkeys(("hls", "dash", "segments", "proxy"), "playback"),
}
SPANNED_PATHS = ("clip", "thumbnail")
MEDIA_PATHS = (*_BY_PATH, *SPANNED_PATHS)
_CLIP = re.compile(r"clip([0-9]+)to([0-9]+)")


def track_scope(track_id: int | str) -> str:
    return f"track{track_id}"


def clip_scope(span: Span) -> str:
    return "clip{}to{}".format(*span)


def joined(scopes: Iterable[str]) -> str:
    return "-".join(scopes)


def scope_for(path: str, span: Span) -> str | None:
    """Return the scope that a path under a file's URL asks for, or None if it names no media."""
    first = path.partition("/")[0]
    if not path:
        return EVERYTHING
    return clip_scope(span) if first in SPANNED_PATHS else _BY_PATH.get(first)


def opens(scope: str, path: str, span: Span) -> bool:
    """Say whether the scope opens a path under the file's URL, which may ask for a span."""
    words, (first, _, rest) = scope.split("-"), path.partition("/")
    if scope == EVERYTHING or _BY_PATH.get(first) in words:
        return True
    if first in SPANNED_PATHS:
        clips = filter(None, map(_CLIP.fullmatch, words))
        return any(int(clip[1]) <= span[0] and span[1] <= int(clip[2]) for clip in clips)
    return {"tracks": track_scope(rest), "index": INDEX}.get(first) in words


def described(scope: str) -> str:
    """Return the scope as users read it, such as `clip 0-5000 ms`."""
    words = (_CLIP.sub(r"clip \1-\2 ms", word) for word in scope.split("-"))
    return ", ".join(words) or "everything"
