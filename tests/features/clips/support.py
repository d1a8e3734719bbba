"""Loop files in which each frame shows its number since the trip began."""

import io
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from functools import cache

import av
import numpy as np

from store.fleet.health import tell_of_silence
from tests.support.api import until
from tests.support.media import FRAGMENTED
from tests.support.numbered import BAND_HEIGHT, BITS, HEIGHT, WIDTH, number_on
from tests.support.ways import by_uploader

START = datetime(2026, 3, 1, 14, 3, tzinfo=UTC)
STREAM = "truck-1182"
RATE = 15
REAR = 500  # is added to the rear camera's numbers
SYNC = ("--stream", STREAM, "--timezone", "UTC")

_FORMS = {
    "mp4": ("mp4", {}),
    "fragmented": ("mp4", {"movflags": FRAGMENTED + "+delay_moov"}),
    "ts": ("mpegts", {}),
    "m2ts": ("mpegts", {"mpegts_m2ts_mode": "1"}),
    "avi": ("avi", {}),
}


def at(seconds):
    return (START + timedelta(seconds=seconds)).isoformat(timespec="milliseconds")[:-6] + "Z"


def period(from_s, to_s):
    return {"from": at(from_s), "to": at(to_s)}


def name_of(start_s, camera="F", suffix="MP4", folder="DCIM/Movie"):
    return f"{folder}/{START + timedelta(seconds=start_s):%Y_%m%d_%H%M%S}_{camera}.{suffix}"


@cache
def loop_file(
    start_s,
    seconds,
    form="mp4",
    offset=0,
    codec="libx264",
    size=(WIDTH, HEIGHT),
    tuning="",
    sound=True,
    noise=8,
):
    """A keyframe each second. A tone sounds in each odd second of the trip."""
    out, (muxer, options) = io.BytesIO(), _FORMS[form]
    random = np.random.default_rng(start_s + offset)
    with av.open(out, "w", format=muxer, options=options) as container:
        settings = f"keyint={RATE}:scenecut=0:log-level=none:{tuning or 'bframes=0'}"
        options = {"preset": "ultrafast", "crf": "30", f"{codec[3:]}-params": settings}
        video = container.add_stream(codec, rate=RATE, options=options)
        video.width, video.height = size
        audio = container.add_stream("aac", rate=48_000, layout="mono") if sound else None
        picture = np.full((HEIGHT, WIDTH), 128, np.uint8)
        for number in range(seconds * RATE):
            shown = start_s * RATE + number + offset
            picture[:BAND_HEIGHT] = ((shown >> np.arange(BITS) & 1) * 255).repeat(WIDTH // BITS)
            picture[-noise:] = random.integers(0, 256, (noise, WIDTH), np.uint8)
            frame = av.VideoFrame.from_ndarray(picture, "gray")
            frame.pts, frame.time_base = number, Fraction(1, RATE)
            container.mux(video.encode(frame))
            if audio and number % RATE == 0:
                container.mux(audio.encode(_sound(number // RATE, (start_s + number // RATE) % 2)))
        for stream in container.streams:
            container.mux(stream.encode(None))
    return out.getvalue()


def _sound(second, is_loud):
    wave = np.sin(np.arange(48_000, dtype=np.float32) / 12) / 4 * is_loud
    frame = av.AudioFrame.from_ndarray(wave[None], "fltp", "mono")
    frame.sample_rate, frame.pts, frame.time_base = 48_000, second * 48_000, Fraction(1, 48_000)
    return frame


def numbers(from_s, to_s, offset=0):
    """Those of the frames that were taken in the span."""
    first, end = (-(-round(each * 1000) * RATE // 1000) for each in (from_s, to_s))
    return [(number + offset) % (1 << BITS) for number in range(first, end)]


def frames_of(data, **options):
    """Each frame's time and number, with those that an edit list would hide."""
    source = data if isinstance(data, str) else io.BytesIO(data)
    with av.open(source, options=options) as container:
        return [(f.time, number_on(f.to_ndarray(format="gray"))) for f in container.decode(video=0)]


def numbers_in(data):
    return [number for _, number in frames_of(data, ignore_editlist="1")]


async def store(api, start_s, seconds=4, camera="front", data=None, labels=None, **how):
    data = data or loop_file(start_s, seconds, **how)
    facts = {"stream": STREAM, "camera": camera, "recorded_at": at(start_s), "labels": labels}
    file = await api.settled(await by_uploader(api, data, **facts))
    assert file["status"] == "ready"
    return file["id"]


async def ask(api, from_s, to_s, headers=None, **more):
    return await api.post("/clips", {"stream": STREAM, **period(from_s, to_s), **more}, headers)


async def ended(api, clip):
    async def look():
        now = await api.read(f"/clips/{clip['id']}")
        return now["completed_at"] and now

    return await until(look)


async def made(api, from_s, to_s, **more):
    clip = await ended(api, (await ask(api, from_s, to_s, **more)).ok(201))
    assert clip["status"] == "ready", clip["error"]
    return clip


async def waiting(api, clip, code):
    async def look():
        now = await api.read(f"/clips/{clip['id']}")
        assert now["status"] == "waiting_for_device", now
        return now["waiting"]["code"] == code and now

    return await until(look)


async def listed(api, count):
    """Wait until the server knows that many finished recordings on the card."""

    async def look():
        reply = await api.get(f"/streams/{STREAM}")
        return reply.status == 200 and (reply.json["card"] or {}).get("recording_count") == count

    await until(look)


async def raise_each_topic(api, database):
    """Have a clip come to each of its ends, and its stream fall silent."""
    await store(api, 0, 1)
    await made(api, 0, 1)
    soon_s = round((datetime.now(UTC) - START).total_seconds()) + 600
    waits = (await ask(api, soon_s, soon_s + 1)).ok(201)
    (await api.post(f"/clips/{waits['id']}/cancel")).ok()
    (await api.post(f"/files/{await store(api, 10, 1)}/delete")).ok()
    await store(api, 20, 1)
    assert (await ask(api, 10, 11)).ok(201)["status"] == "failed"
    await tell_of_silence(database, 0)
