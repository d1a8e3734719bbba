"""`probe`: what the file holds. The verifier has already read it all, so nothing is decoded."""

from fragline.outputs import Output
from stepruntime.worker.attempt import Attempt
from store.files.model import timeline_of


async def run(attempt: Attempt) -> Output:
    file = attempt.claim.file
    states = timeline_of(file).tracks
    tracks = [
        each | {"sample_count": states[each["track_id"]].sample_count} for each in file.tracks
    ]
    # A camera may declare a track and never write to it.
    present = {track["type"]: track for track in tracks if track["sample_count"]}
    video = present.get("video", {})
    metadata = {
        "duration_ms": file.duration_ms,
        "width": video.get("width"),
        "height": video.get("height"),
        "has_video": "video" in present,
        "has_audio": "audio" in present,
        "tracks": tracks,
    }
    return {"metadata": metadata, "annotations": []}
