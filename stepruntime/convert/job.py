"""In a decoder process: makes fragments of a complete upload whose own samples cannot be used.

An MP4 whose edit list joins parts is spliced. All else is remuxed to an MP4, and that fragmented.
"""

import io
import os
import tempfile
from typing import IO, Any

from fragline.errors import MediaError, Refusal
from fragline.mp4.movie import Movie
from stepruntime.convert.fragmenter import Fragmented, Notice, fragmented
from stepruntime.convert.rebuild import rebuild
from stepruntime.convert.remux import remux
from stepruntime.convert.splice import splice
from stepruntime.decode.source import ParentChannel
from stepruntime.errors import StepError
from stepruntime.process.protocol import (
    ConversionJob,
    Converted,
    KeepBody,
    NextCamera,
    RebuildJob,
    Rebuilt,
    WantPart,
)

_BODY_BYTES = 2 << 20
_BODY_SAMPLES = 10_000


def convert(
    job: ConversionJob | RebuildJob, parent: ParentChannel
) -> Converted | Rebuilt | StepError | None:
    try:
        with io.BufferedReader(_Original(job.byte_size, parent), 1 << 16) as original:
            if isinstance(job, RebuildJob):
                return rebuild(original, job, parent.note_progress)
            return Converted(_convert(original, job, parent))
    except StepError as error:
        return error
    except Refusal as refusal:
        return StepError(refusal.code, refusal.message)
    except MediaError as error:
        return StepError(error.code or "no_media", error.cause or "The file has no samples.")
    except OSError as error:
        return StepError("unavailable", f"The data folder failed: {error.strerror}.")


def _convert(original: IO[bytes], job: ConversionJob, parent: ParentChannel) -> list[Notice]:
    notices: list[Notice] = []
    cameras = fragmented(original, notices) if job.was_begun_as_copy else []
    if cameras and not _was_remuxed(cameras[0].movie):
        _send(cameras, parent)
        return notices
    if (spliced := splice(original, job.scratch_folder, parent)) is not None:
        return spliced
    with tempfile.TemporaryFile(dir=job.scratch_folder) as remuxed:
        original.seek(0)
        notices = remux(original, remuxed, parent.note_progress)
        if not (cameras := fragmented(remuxed, notices)):
            raise StepError("unsupported_codec", "The file's codecs have no place in an MP4.")
        _send(cameras, parent)
    return notices


def _was_remuxed(movie: Movie) -> bool:
    """Return whether the first release went further than a copy with such an ordinary MP4."""
    return movie.has_cuts or any("pcm" in t.codec for t in movie.tracks.values() if t.is_media)


def _send(cameras: list[Fragmented], parent: ParentChannel) -> None:
    """Send a converted recording to the worker in bodies."""
    # Grouped by the media alone, so that a second attempt finds the first one's bodies stored.
    for number, camera in enumerate(cameras):
        parent.ask(NextCamera(number, len(cameras)))
        parent.ask(KeepBody(camera.init_bytes))
        body, sample_count = bytearray(), 0
        for piece in camera.pieces:
            if body and (len(body) + len(piece.data) > _BODY_BYTES or sample_count > _BODY_SAMPLES):
                parent.ask(KeepBody(bytes(body)))
                body, sample_count = bytearray(), 0
            body += piece.data
            sample_count += piece.sample_count
        if body:
            parent.ask(KeepBody(bytes(body)))


class _Original(io.RawIOBase):
    """The upload's parts as one file."""

    def __init__(self, byte_size: int, parent: ParentChannel) -> None:
        self._byte_size = byte_size
        self._parent = parent
        self._position = self._blob_offset = 0
        self._part = range(0)
        self._descriptor: int | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        base = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._byte_size}[whence]
        self._position = max(0, base + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._byte_size:
            return 0
        self._parent.note_progress()
        try:
            if self._descriptor is None or self._position not in self._part:
                self._close_part()
                self._part, path, self._blob_offset = self._parent.ask(WantPart(self._position))
                self._descriptor = os.open(path, os.O_RDONLY)
            into = memoryview(buffer)[: self._part.stop - self._position]
            at = self._blob_offset + self._position - self._part.start
            count = os.preadv(self._descriptor, [into], at)
        except OSError as error:  # no fault of the media's
            raise StepError("unavailable", f"Reading the upload failed: {error}.") from error
        if count == 0:
            raise StepError("media_missing", "A stored part of the upload is cut short.")
        self._position += count
        return count

    def close(self) -> None:
        self._close_part()
        super().close()

    def _close_part(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)
