"""In a decoder process: writes one camera's part of a clip through the render."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from itertools import chain, pairwise

import av

from fragline.mp4.movie import Track
from fragline.mp4.write import init_segment
from stepruntime.clips.joined import Joined
from stepruntime.decode.decoders import open_decoder
from stepruntime.decode.source import ParentChannel
from stepruntime.decode.video.display import matrix_of, upright
from stepruntime.decode.video.filters import Filter, FilterChain, kind_of
from stepruntime.errors import StepError
from stepruntime.process.protocol import ClipJob, Cut, KeepBody
from stepruntime.process.render_plan import RenderPlan
from stepruntime.render.audio import AudioRender
from stepruntime.render.fragments import Packet, fragments
from stepruntime.render.video import VideoRender

_UNDOING = {"clock": "cclock", "cclock": "clock"}


def make_part(job: ClipJob, parent: ParentChannel) -> int:
    """Return how many of its pictures could not be decoded whole."""
    outputs, pictures = list[tuple[Track, Iterator[Packet]]](), None
    with ExitStack() as stack:
        if job.video:
            pictures = _Pictures(video := stack.enter_context(closing(Joined(job.video, parent))))
            outputs.append(
                (pictures.track, _until(pictures.packets(), video.tick_of(job.length_ms)))
            )
        if cuts := [cut for cut in job.audio if _can_be_decoded(cut)]:
            sound = AudioRender(stack.enter_context(closing(Joined(cuts, parent))), RenderPlan())
            packets = _unless_all_damaged(sound)
            if first := next(packets, None):
                outputs.append((sound.track, chain([first], packets)))
        if not outputs:
            raise StepError("decode_failed", "Nothing in the span can be shown or heard.")
        tracks = [track for track, _ in outputs]
        parent.ask(KeepBody(init_segment(tracks)))
        for body in fragments(tracks, [packets for _, packets in outputs]):
            parent.ask(KeepBody(body))
    return pictures.damaged_count if pictures else 0


def _can_be_decoded(cut: Cut) -> bool:
    with suppress(StepError):  # sound that no decoder reads must not cost the picture
        return bool(open_decoder(cut.track.track, 1))
    return False


def _unless_all_damaged(sound: AudioRender) -> Iterator[Packet]:
    try:
        yield from sound.packets()
    except StepError as error:
        if error.code != "decode_failed":
            raise


def _until(packets: Iterator[Packet], end: int) -> Iterator[Packet]:
    """Let the last picture stay until the clip's end, so that a gap there keeps its length too."""
    for packet, following in pairwise(chain(packets, [None])):
        assert packet
        yield packet if following else packet._replace(duration=max(1, end - packet.decode_time))


class _Pictures(VideoRender):
    """A picture of another shape than the model's is turned like it, and set between black bars."""

    def __init__(self, source: Joined) -> None:
        super().__init__(source, RenderPlan(), source.samples_in(source.model))
        self._looks = source.looks
        self._made_for: object = None

    def _fitted(self, frame: av.VideoFrame, description: int) -> av.VideoFrame:
        if description == 1:
            return frame
        if (kind := (description, kind_of(frame))) != self._made_for:
            self._chain = FilterChain(frame, self._filters(frame, self._looks[description - 1]))
            self._made_for = kind
        return self._chain.apply(frame)

    def _filters(self, frame: av.VideoFrame, own: Track) -> list[Filter]:
        model, like = self._looks[0], self._like
        sizes = (
            own.display_size(frame.width, frame.height),
            model.display_size(like.width, like.height),
        )
        across, down = (its / room for its, room in zip(*sizes, strict=True))
        across, down = (down, across) if model.rotation in (90, 270) else (across, down)
        width, height = (
            max(2, round(side * share / max(across, down) / 2) * 2)
            for side, share in ((like.width, across), (like.height, down))
        )
        back = [(name, _UNDOING.get(how, how)) for name, how in reversed(upright(model))]
        colours = f"in_color_matrix={matrix_of(frame)}:out_color_matrix={matrix_of(like)}"
        levels = "full" if like.color_range == av.video.reformatter.ColorRange.JPEG else "limited"
        return [
            *upright(own),
            *back,
            ("scale", f"{width}:{height}:flags=bicubic:{colours}:out_range={levels}"),
            ("format", like.format.name),
            ("pad", f"{like.width}:{like.height}:(ow-iw)/2:(oh-ih)/2"),
        ]
