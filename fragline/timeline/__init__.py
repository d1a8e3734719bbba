"""Media time: where samples fall, how far each track has come, and the file's watermark."""

from fragline.timeline.clock import TrackClock
from fragline.timeline.timeline import Advance, LateSpan, Placement, Timeline
from fragline.timeline.track import TrackState

__all__ = ["Advance", "LateSpan", "Placement", "Timeline", "TrackClock", "TrackState"]
