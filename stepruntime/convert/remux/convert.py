"""Surveys a recording, then writes it, re-encoding as few tracks as the muxer allows."""

from collections import Counter
from collections.abc import Callable
from typing import IO

import av

from stepruntime.convert.remux.clock import Clock
from stepruntime.convert.remux.demux import open_input, stamp_of
from stepruntime.convert.remux.mux import CannotMux, TrackWriter, correct_edits, open_output
from stepruntime.convert.remux.survey import Notice, RemuxPlan, survey
from stepruntime.convert.remux.tracks import Copy, ToAac, ToH264
from stepruntime.errors import StepError


def remux(source: IO[bytes], target: IO[bytes], note_progress: Callable[[], None]) -> list[Notice]:
    """Convert `source` into `target`, and return warnings. Both are read more than once."""
    plan = survey(source, note_progress)
    copyable = [track.index for track in plan.tracks if track.can_copy]
    # The muxer does not say which track it refuses. Audio is the cheaper guess, and comes last.
    all_but_one = (frozenset(copyable) - {index} for index in reversed(copyable))
    for copied in dict.fromkeys((frozenset(copyable), *all_but_one, frozenset[int]())):
        try:
            return plan.notices + _write(source, target, plan, copied, note_progress)
        except (av.FFmpegError, CannotMux) as error:
            refusal = error
    names = " or ".join(dict.fromkeys(track.codec for track in plan.tracks))
    message = f"The file's {names} can be neither copied nor re-encoded."
    raise StepError("unsupported_codec", message) from refusal


def _write(
    file: IO[bytes],
    target: IO[bytes],
    plan: RemuxPlan,
    copied: frozenset[int],
    note_progress: Callable[[], None],
) -> list[Notice]:
    tracks = {track.index: track for track in plan.tracks}
    with (
        open_input(file) as source,
        open_output(target, source.container.metadata.get("creation_time", "")) as output,
    ):
        ways: dict[int, Copy | ToH264 | ToAac] = {}
        for index, track in tracks.items():
            stream = source.container.streams[index]
            way = Copy if index in copied else ToH264 if track.kind == "video" else ToAac
            ways[index] = way(output, stream, track)
            ways[index].stream.metadata["language"] = stream.language or "und"
        output.start_encoding()
        writers = {
            index: TrackWriter(output, ways[index].stream, t, t.reorder_depth * (index in copied))
            for index, t in tracks.items()
        }
        clock, counts = Clock(), Counter[int]()
        for packet in source.packets(note_progress):
            index = packet.stream_index
            if index not in plan.timed:
                continue
            era, time_s, duration_s = clock.place(index, stamp_of(packet))
            if index in tracks and counts[index] in tracks[index].kept_numbers:
                for sample in ways[index].feed(packet, time_s + plan.shifts_s[era], duration_s):
                    writers[index].write(*sample)
            counts[index] += 1
        for index, writer in writers.items():
            for sample in ways[index].finish():
                writer.write(*sample)
    correct_edits(target, [writer.edit() for writer in writers.values()])
    notices = []
    for index, track in tracks.items():
        if index not in copied:
            codec = "h264" if track.kind == "video" else "aac"
            message = f"{track} is re-encoded as {codec}: MP4 cannot hold it as it is."
            notices.append(("track_reencoded", message, 1))
        if count := track.kept_numbers.start + ways[index].dropped_count:
            message = f"{track} has samples that cannot be decoded or placed; they are left out."
            notices.append(("samples_dropped", message, count))
    return notices
