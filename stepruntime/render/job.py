"""One render, from the stored tracks to the bodies of a new file."""

from contextlib import ExitStack, closing

from fragline.mp4.write import init_segment
from stepruntime.decode.source import ParentChannel, SampleSource
from stepruntime.process.protocol import KeepBody, RenderJob
from stepruntime.render.audio import AudioRender
from stepruntime.render.fragments import fragments
from stepruntime.render.video import VideoRender


def render(job: RenderJob, parent: ParentChannel) -> dict[str, int]:
    """Render the copy, and return what was counted."""
    with ExitStack() as stack:
        video, audio = (
            each and stack.enter_context(closing(SampleSource(each, parent)))
            for each in (job.video, job.audio)
        )
        pictures = VideoRender(video, job.plan) if video else None
        sound = AudioRender(audio, job.plan) if audio else None
        parts = [part for part in (pictures, sound) if part]
        tracks = [part.track for part in parts]
        parent.ask(KeepBody(init_segment(tracks)))
        for body in fragments(tracks, [part.packets() for part in parts]):
            parent.ask(KeepBody(body))
    counts = {
        "copied_frames": pictures.copied_count if pictures else 0,
        "encoded_frames": pictures.encoded_count if pictures else 0,
    }
    damaged = (pictures.damaged_count if pictures else 0) + (
        sound.reader.damaged_count if sound else 0
    )
    return counts | ({"damaged_frames": damaged} if damaged else {})
