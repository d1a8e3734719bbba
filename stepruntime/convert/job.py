"""In a decoder process: makes fragments of a complete upload that came in another form.

An ordinary MP4 or MOV is fragmented as it is, telemetry included. All else is first remuxed to one.
"""

import io
import os
import tempfile
from contextlib import ExitStack
from typing import IO, Any

from fragline.errors import MediaError
from fragline.upload.recording import Recording, open_recording
from stepruntime.convert.remux import remux
from stepruntime.convert.splice import splice
from stepruntime.decode.source import ParentChannel
from stepruntime.errors import StepError
from stepruntime.process.protocol import ConversionJob, Converted, KeepBody, WantPart

_BODY_BYTES = 2 << 20
_BODY_SAMPLES = 10_000
_BEYOND_HELP = ("encrypted_media", "unsupported_tracks")


def convert(job: ConversionJob, parent: ParentChannel) -> Converted | StepError:
    try:
        with io.BufferedReader(_Original(job.byte_size, parent), 1 << 16) as original:
            return Converted(_convert(original, job, parent))
    except StepError as error:
        return error
    except MediaError as error:
        return StepError(error.code or "no_media", error.cause or "The file has no samples.")
    except OSError as error:
        return StepError("unavailable", f"The data folder failed: {error.strerror}.")


def _convert(
    original: IO[bytes], job: ConversionJob, parent: ParentChannel
) -> list[tuple[str, str, int]]:
    with ExitStack() as stack:
        recording, warnings = None, list[tuple[str, str, int]]()
        try:
            recording = stack.enter_context(open_recording(original))
        except MediaError as error:
            if error.code in _BEYOND_HELP:
                raise
        if recording is None or recording.init is None:
            original.seek(0)
            if (notices := splice(original, job.scratch_folder, parent)) is not None:
                return notices
            original.seek(0)
            remuxed = stack.enter_context(tempfile.TemporaryFile(dir=job.scratch_folder))
            warnings = remux(original, remuxed, parent.note_progress)
            remuxed.seek(0)
            recording = stack.enter_context(open_recording(remuxed, "fragments"))
        _send(recording, parent)
        return warnings + [(code, message, 1) for code, message in recording.warnings]


def _send(recording: Recording, parent: ParentChannel) -> None:
    """Send a converted recording to the worker in bodies."""
    # Grouped by the media alone, so that a second attempt finds the first one's bodies stored.
    parent.ask(KeepBody(recording.init_bytes))
    body, sample_count = bytearray(), 0
    for piece in recording.pieces:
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
