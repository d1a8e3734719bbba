"""A model as a service. This one finds a lens that is covered; put your own in its place.

fragline serve --allow-private-endpoints
fragline endpoints create http://127.0.0.1:8500
FRAGLINE_ENDPOINT_SECRET=whsec_... python examples/dark_frames.py [PORT]
"""

import io
import os
import sys
from typing import Any

import av

from fragline import Work, serve_endpoint


def brightness(jpeg: bytes) -> float:
    with av.open(io.BytesIO(jpeg), "r") as picture:
        return float(next(picture.decode(video=0)).to_ndarray(format="gray").mean())


def find_dark_frames(work: Work) -> dict[str, Any]:
    times_ms = [frame.t_ms for frame in work.frames if brightness(frame.jpeg) < 50]
    return {"annotations": [{"kind": "dark", "start_ms": t, "end_ms": t} for t in times_ms]}


if __name__ == "__main__":
    if "FRAGLINE_ENDPOINT_SECRET" not in os.environ:
        sys.exit(__doc__)
    serve_endpoint(find_dark_frames, port=int(sys.argv[1]) if sys.argv[1:] else 8500)
