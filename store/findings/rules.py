"""When two findings are the same, or alike, and what is shown of one. No I/O."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import orjson

from fragline.spans import Span

_LABEL_BUCKETS = 4096
_CLIP_PAD_MS = 3000
_LONGEST_CLIP_MS = 60_000
_SAME_BY = ("kind", "start_ms", "end_ms", "label", "text")

Annotation = Mapping[str, Any]


class Series(NamedTuple):
    org_id: str
    stream: str | None
    camera: str | None
    pipeline_id: str
    pipeline_version: int
    kind: str
    label_bucket: int | None
    confidence_tenths: int | None

    @property
    def id(self) -> int:
        return int.from_bytes(hashlib.sha256(orjson.dumps([*self])).digest()[:8], signed=True)


def label_bucket(label: str | None) -> int | None:
    return None if label is None else zlib.crc32(label.encode()) % _LABEL_BUCKETS


def tenths(confidence: float | None) -> int | None:
    return None if confidence is None else int(confidence * 10)


def fingerprints(file_id: str, annotations: Iterable[Annotation]) -> Iterator[str]:
    """Yield a name for each of one output's annotations, which a repeat of it also gets.

    Boxes and confidence play no part, as they waver between versions of a model. Two people
    who are seen at the same time are the first and the second of their sort.
    """
    seen = Counter[bytes]()
    for annotation in annotations:
        sort = orjson.dumps([file_id, *map(annotation.get, _SAME_BY)])
        seen[sort] += 1
        yield hashlib.sha256(b"%s%d" % (sort, seen[sort])).hexdigest()[:24]


def clip_span(annotation: Annotation) -> Span:
    start_ms = max(0, annotation["start_ms"] - _CLIP_PAD_MS)
    return start_ms, min(annotation["end_ms"] + _CLIP_PAD_MS, start_ms + _LONGEST_CLIP_MS)


def media_paths(file_id: str, annotation: Annotation, has_video: bool) -> dict[str, str | None]:
    """Return a finding's URLs, from the API's root on."""
    first, (start_ms, end_ms) = (annotation.get("keyframes") or [{}])[0], clip_span(annotation)
    t_ms = min(first.get("t_ms", annotation["start_ms"]), end_ms - 1)
    return {
        "clip_url": f"/files/{file_id}/clip?start_ms={start_ms}&end_ms={end_ms}",
        "thumbnail_url": f"/files/{file_id}/thumbnail?t_ms={t_ms}" if has_video else None,
    }
