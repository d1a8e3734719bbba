"""A tracker. It counts each face once, however many windows and loop files it stays for.

With no server:  fragline run VIDEO --steps examples/count_visitors.py
As an endpoint:  FRAGLINE_ENDPOINT_SECRET=whsec_... python examples/count_visitors.py [PORT]

In a definition, its step needs "ordered": true.
"""

import os
import sys
from typing import Any

import onnx_faces

import fragline

MOST_MISSES = 2  # frames in a row, after which a face has left


@fragline.step(name="visitors")
class Visitors:
    def __init__(self) -> None:
        self.faces = onnx_faces.Faces()

    def __call__(self, work: fragline.Work) -> dict[str, Any]:
        # All that it remembers is in the state, since any process may get the next window.
        state = work.state or {"count": 0, "tracks": []}
        arrivals = []
        for frame in work.frames:
            unmatched, seen = state["tracks"], []
            for confidence, box in self.faces.detect(frame.array, 0.7):
                track = next((t for t in unmatched if onnx_faces.is_near(box, t["box"])), None)
                if track:
                    unmatched.remove(track)
                else:
                    state["count"] += 1
                    moment = {"start_ms": frame.t_ms, "end_ms": frame.t_ms}
                    about = {"track_id": state["count"], "confidence": confidence}
                    arrivals.append({"kind": "visitor", **moment, **about})
                seen.append({"box": box, "misses": 0})
            missed = (track | {"misses": track["misses"] + 1} for track in unmatched)
            state["tracks"] = seen + [track for track in missed if track["misses"] <= MOST_MISSES]
        return {"annotations": arrivals, "metadata": {"count": state["count"]}, "state": state}


if __name__ == "__main__":
    if "FRAGLINE_ENDPOINT_SECRET" not in os.environ:
        sys.exit(__doc__)
    fragline.serve_endpoint(Visitors, port=int(sys.argv[1]) if sys.argv[1:] else 8500)
