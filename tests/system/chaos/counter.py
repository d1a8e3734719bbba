"""The steps file of the servers under chaos."""

import time

import fragline


@fragline.step
def counter(work):
    name = work.request["file"]["filename"]
    state = [*(work.state or []), *([name, frame.t_ms] for frame in work.frames)]
    time.sleep(0.2)  # so that faults meet it at work
    return {"state": state, "metadata": {"counted": state}}
