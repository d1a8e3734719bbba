"""The steps file of these tests."""

import asyncio
import os
import sys
import time

import numpy as np

import fragline
from tests.support.media import grays, number_shown


def mark(kind, t_ms, **fields):
    return {"kind": kind, "start_ms": t_ms, "end_ms": t_ms, **fields}


@fragline.step
def numbers(work):
    """What it says does not depend on how a frame was coded."""
    found = [
        mark("number", f.t_ms, label=f"{number_shown(f.array[..., 1])} {f.array.shape}")
        for f in work.frames
    ]
    of_jpegs = [int(number_shown(grays(frame.jpeg)[0])) for frame in work.frames]
    sound = work.sound
    heard = None if sound is None else [len(sound), bool(np.abs(sound[-4000:-2000]).max() > 0.01)]
    return {"annotations": found, "metadata": {"jpegs": of_jpegs, "heard": heard, **work.params}}


@fragline.step
def onsets(work):
    loud = np.flatnonzero(np.abs(work.read_sound(8000, stereo=True)[0]) > 0.05)
    loud = loud[loud > 400]  # the tone before rings on into the window
    return {"metadata": {"first_ms": round(loud[0] / 8, -2) if len(loud) else None}}


@fragline.step
def leaps(work):
    from stepruntime.steps.python import frames

    frames.KEPT_BYTES, was = 200_000, frames.KEPT_BYTES  # four pictures, for passes of its own
    work.frames._collector.kept = frames.FIFOCache(2)
    try:
        picked = [work.frames[n] for n in work.params["order"]] + work.frames[1:3] + [*work.frames]
    finally:
        frames.KEPT_BYTES = was
    seen = [[each.t_ms, int(number_shown(each.array[..., 0]))] for each in picked]
    return {"metadata": {"seen": seen, "count": len(work.frames)}}


@fragline.step
def colours(work):
    (frame, *_) = work.frames
    return {"metadata": {"shape": frame.array.shape, "mean": frame.array.mean(axis=(0, 1)).round()}}


@fragline.step(name="loaded")
class Loaded:
    def __init__(self):
        self.call_count = 0

    async def __call__(self, work):
        await asyncio.sleep(0)
        print("It may print", sys.stdin.read())
        self.call_count += 1
        return {"metadata": {"pid": os.getpid(), "calls": self.call_count}}


@fragline.step
def unruly(work):
    if work.request["attempt"] <= work.params.get("times", 1):
        match work.params["does"]:
            case "crash":
                os.abort()
            case "hang":
                time.sleep(600)
            case "exit":
                sys.exit(3)
            case "refuse":
                raise fragline.EndpointError("No lens.", "lens_covered")
            case "nan":
                return {"metadata": {"level": float("nan")}}
            case "raise":
                raise ValueError("The model is confused.")
    return work.params.get("gives")


@fragline.step
def counter(work):
    if work.request["window"]["index"] == 1 and work.request["attempt"] == 1:
        raise ValueError("Once.")
    count = (work.state or 0) + len(work.frames)
    return {"state": count, "metadata": {"count": count}}


@fragline.step
def driving(work):
    return {"metadata": {"speeds": [fix["speed_kph"] for fix in work.telemetry["fixes"]]}}


@fragline.step
def slow(_):
    time.sleep(1.5)
    return {"metadata": {"pid": os.getpid()}}
