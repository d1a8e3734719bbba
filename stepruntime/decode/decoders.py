"""Opens FFmpeg's decoder for a stored track."""

import io
from collections.abc import Mapping
from dataclasses import replace

import av
from av.audio.codeccontext import AudioCodecContext
from av.video.codeccontext import VideoCodecContext

from fragline.containers import MAX_PIXELS, open_container
from fragline.mp4.movie import Edits, Track
from fragline.mp4.write import init_segment
from stepruntime.errors import StepError

COLOUR_FIELDS = ("color_range", "colorspace", "color_primaries", "color_trc")


def open_decoder(
    track: Track, description: int, options: Mapping[str, str] | None = None
) -> av.CodecContext:
    # FFmpeg reads the codec's setup from an init of our making, and never sees the sender's.
    alone = replace(track, entries=(track.entries[description - 1],), edits=Edits())
    try:
        with open_container(io.BytesIO(init_segment([alone])), "mov", forced="mp4") as container:
            parsed = container.streams[0].codec_context
            context = av.CodecContext.create(parsed.codec, "r")
            context.extradata, context.codec_tag = parsed.extradata, parsed.codec_tag
            if isinstance(context, VideoCodecContext) and isinstance(parsed, VideoCodecContext):
                context.width, context.height = parsed.width, parsed.height
                for name in COLOUR_FIELDS:  # from a `colr` box; the stream's own tags go first
                    setattr(context, name, getattr(parsed, name))
                # Without `unaligned`, FFmpeg leaves in columns that the stream crops on the left.
                context.options = {"max_pixels": str(MAX_PIXELS), "flags": "+unaligned"}
            elif isinstance(context, AudioCodecContext) and isinstance(parsed, AudioCodecContext):
                context.sample_rate, context.layout = parsed.sample_rate, parsed.layout
                context.options = {"flags2": "+skip_manual"}  # the timeline says what is hidden
                if alone.codec == "adpcm":  # which is coded in blocks that do not state their size
                    block = {"block_align": str(alone.entries[0].bytes_per_block)}
                    context.options |= block | {"bits_per_coded_sample": "4"}
        # Windows already run side by side, and threads would only add to the cost.
        context.thread_count = 1
        context.options = {**context.options, **(options or {})}
        context.open()
    except (av.FFmpegError, AttributeError, IndexError) as error:
        message = f"The {alone.codec} {track.kind}'s setup cannot be read by the decoder."
        raise StepError("decode_failed", message) from error
    return context
