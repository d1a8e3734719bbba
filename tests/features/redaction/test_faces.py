"""A real face, found by the real detector, and then gone."""

from contextlib import nullcontext
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from bench.harness.placed_faces import Case, leaks, write_clip
from stepruntime.errors import StepError
from stepruntime.process.protocol import DEFAULT_FACE_MODEL
from stepruntime.process.render_plan import moving_box
from stepruntime.steps.tracking.boxes import Box, keyframes
from tests.features.redaction.support import (
    H264,
    pictures,
    psnr_db,
    redact,
    saved_render,
    send,
    sound,
)
from tests.support.api import segment
from tests.support.browser import chromium
from tests.support.faces import face_model, face_score
from tests.support.judge import ffmpeg
from tests.support.media import clip, real
from tests.support.processes import fragline

pytestmark = pytest.mark.embedded_only

CLIP = "face-then-no-face-late-audio.mov"
EACH_SECOND = ("-force_key_frames", "expr:gte(t,n_forced)", "-sc_threshold", 0, "-crf", 18)


def on_grey(width, place):
    """The clip's first two seconds, that wide, somewhere on a plain picture."""
    graph = f"color=gray:480x288:r=30[back];[0]scale={width}:-2[face];[back][face]overlay={place}"
    return ("-filter_complex", graph, "-t", 2, "-an")


VERSIONS = {
    "small": on_grey(96, "300:40"),
    "fast": on_grey(200, "140+190*sin(t*14):90+80*cos(t*9)"),  # up to twice its width a frame
    "jumping": on_grey(200, "mod(n*n*37\\,280):mod(n*71\\,170)"),
    "entering between searches": on_grey(200, "100:50:enable='between(n,20,33)+gte(n,58)'"),
    "in bursts": (  # three pictures to a millisecond, each with the face at another place
        *on_grey(200, "140*mod(n\\,3):50,settb=1/90000,setpts=floor(N/3)*9000+mod(N\\,3)"),
        *("-fps_mode", "passthrough", "-enc_time_base", "1/90000", "-bf", 0),
    ),
}


async def without_faces(api, source, folder, **options):
    steps = {
        "faces": segment("detect_faces", 1000, **{"with": options}),
        "render": redact("faces", kinds=["face"]),
    }
    run_id = await api.start(steps, await send(api, source))
    render = await saved_render(api, run_id, folder)
    faces = await api.cuts(run_id, "faces")
    (times_ms, before), (kept_ms, after) = pictures(source, "bgr24"), pictures(render.path, "bgr24")
    assert kept_ms == times_ms
    assert face_score(before[25]) > 0.7
    assert [n for n, picture in enumerate(after) if face_score(picture) >= 0.5] == []
    for time_ms, old, new in zip(times_ms, before, after, strict=True):
        is_kept = outside(faces, time_ms, old.shape)
        assert is_kept.mean() > 0.5
        assert psnr_db(old[is_kept], new[is_kept]) > 33
    return render, faces, before, after


def outside(faces, time_ms, shape):
    is_outside, (height, width) = np.ones(shape[:2], bool), shape[:2]
    for face in (each for each in faces if each["start_ms"] - 45 <= time_ms <= each["end_ms"]):
        times = [each["t_ms"] for each in face["keyframes"]]
        x, y, w, h = (np.interp(time_ms, times, [k[n] for k in face["keyframes"]]) for n in "xywh")
        rows = slice(max(0, int((y - h * 0.15) * height) - 4), int((y + h * 1.15) * height) + 4)
        is_outside[
            rows, max(0, int((x - w * 0.15) * width) - 4) : int((x + w * 1.15) * width) + 4
        ] = 0
    return is_outside


@pytest.mark.heavy
async def test_the_face_is_gone_and_the_sound_is_kept(with_face_model, api, tmp_path):
    render, faces, _, _ = await without_faces(api, real(CLIP), tmp_path)
    assert (faces[0]["start_ms"], 2400 <= faces[-1]["end_ms"] <= 2700) == (0, True)
    assert all(a["end_ms"] == b["start_ms"] for a, b in pairwise(faces))
    before, after = (sound(path)[: 6300 * 16] for path in (real(CLIP), render.path))
    assert np.corrcoef(before, after)[0, 1] > 0.95


@pytest.mark.heavy
@pytest.mark.parametrize("version", VERSIONS)
async def test_a_face_is_gone_from_every_frame(with_face_model, api, tmp_path, version):
    ffmpeg("-i", real(CLIP), *VERSIONS[version], *H264, *EACH_SECOND, source := tmp_path / "in.mp4")
    await without_faces(api, source, tmp_path)


@pytest.mark.heavy
async def test_a_face_in_a_rotated_video_is_blurred_in_place(with_face_model, api, tmp_path):
    side, turned = tmp_path / "side.mp4", tmp_path / "turned.mp4"
    ffmpeg("-i", real(CLIP), "-t", 1, "-an", "-vf", "scale=480:-2,transpose=1", *H264, side)
    stored = side.read_bytes()
    at, one = stored.index(b"tkhd") + 44, 1 << 16
    turned.write_bytes(
        stored[:at] + np.array([0, -one, 0, one, 0], ">i4").tobytes() + stored[at + 20 :]
    )
    _, _, before, after = await without_faces(api, turned, tmp_path)
    assert before.shape == after.shape == (30, 270, 480, 3)


@pytest.mark.heavy
@pytest.mark.parametrize(
    "case",
    [
        Case(shown_count=1, picture_count=10),
        *(Case(turns=turns, shown_count=1, picture_count=10) for turns in (1, 2, 3)),
        Case(head_px=40, turns=1, size=(1280, 720), picture_count=6),
    ],
    ids=str,
)
async def test_brief_and_turned_faces_are_hidden_where_they_are_known_to_be(
    with_face_model, api, tmp_path, case
):
    write_clip(case, real(CLIP), source := tmp_path / "in.mp4")
    steps = {"faces": {"type": "detect_faces"}, "render": redact("faces", kinds=["face"])}
    render = await saved_render(api, await api.start(steps, await send(api, source)), tmp_path)
    assert (set(leaks(case, source, source)), set(leaks(case, source, render.path))) == (
        {True},
        {False},
    )


async def covered_ms(api, source, **options):
    """Each 10 ms that has a box, in windows of a second."""
    steps = {"faces": segment("detect_faces", 1000, **{"with": options})}
    run_id = await api.start(steps, await send(api, source))
    await api.succeeded(run_id)
    faces = await api.cuts(run_id, "faces")
    assert all(f["start_ms"] <= k["t_ms"] <= f["end_ms"] for f in faces for k in f["keyframes"])
    return sorted({at // 10 * 10 for f in faces for at in range(f["start_ms"], f["end_ms"])})


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("place", "options", "span_ms"),
    [
        ("100:50:enable='lt(n,28)'", {}, (0, 1150)),  # lost at 900 ms, and still held
        ("100:50,drawbox=c=black@0.9:t=fill:enable='gt(n,9)'", {"min_confidence": 0.9}, (0, 2000)),
    ],
)
async def test_a_known_face_is_kept_past_a_seam(
    with_face_model, api, tmp_path, place, options, span_ms
):
    ffmpeg(
        "-i", real(CLIP), *on_grey(200, place), *H264, *EACH_SECOND, source := tmp_path / "in.mp4"
    )
    assert await covered_ms(api, source, **options) == [*range(*span_ms, 10)]


_PLAY = """async (url) => {
  const video = Object.assign(document.createElement("video"), {src: url, muted: true});
  document.body.append(video);
  video.playbackRate = 2;
  await new Promise((resolve, reject) => {
    video.onended = resolve;
    video.onerror = () => reject(video.error.message);
    video.play();
  });
  return [video.currentTime, video.webkitDecodedFrameCount, video.webkitAudioDecodedByteCount];
}"""


@pytest.mark.heavy
async def test_a_spliced_file_plays_through_its_seams(with_face_model, api, tmp_path):
    source = tmp_path / "in.mp4"
    # The face is in the middle, so the stream goes from copied to new pictures and back.
    graph = "[0:v]scale=480:-2,fps=24,split[a][b];[a]trim=3:5,setpts=PTS-STARTPTS[c];[c][b]concat"
    ffmpeg("-i", real(CLIP), "-filter_complex", graph, "-t", 7, *H264, *EACH_SECOND, source)
    steps = {"faces": {"type": "detect_faces"}, "render": redact("faces", kinds=["face"])}
    render = await saved_render(api, await api.start(steps, await send(api, source)), tmp_path)
    before, after = pictures(source)[1], pictures(render.path)[1]
    is_same = [np.array_equal(*pair) for pair in zip(before, after, strict=True)]
    assert is_same == [True] * 24 + [False] * 96 + [True] * 48
    url = render.metadata["output_url"]
    token = (await api.post("/url-token", {"url": url})).ok()["token"]
    async with chromium() as browser:
        page = await browser.new_page()
        await page.goto(f"{api.url}/healthz")
        ended_s, frame_count, audio_bytes = await page.evaluate(_PLAY, f"{url}?media_token={token}")
    assert (round(ended_s), frame_count, audio_bytes > 0) == (7, 168, True)


@pytest.mark.parametrize("is_altered", [False, True])
def test_the_default_model_is_one_known_file(tmp_path, monkeypatch, is_altered):
    from stepruntime.steps import models
    from stepruntime.steps.detect_faces import yunet

    name, data = face_model().name, face_model().read_bytes()
    (tmp_path / name).write_bytes(data.replace(b"pytorch", b"altered") if is_altered else data)
    monkeypatch.setattr(yunet, "_loaded", {})
    monkeypatch.setattr(models, "_cached", lambda *_: [])
    monkeypatch.setattr(models, "list_repo_files", lambda _: [name, name.replace("23", "26")])
    monkeypatch.setattr(models, "hf_hub_download", lambda _, each, **__: tmp_path / each)
    refusal = pytest.raises(StepError, match="not the file") if is_altered else nullcontext()
    with refusal:
        model = yunet.load_yunet(DEFAULT_FACE_MODEL, 1, SimpleNamespace(busy=nullcontext))
        assert model.find(np.zeros((100, 700, 3), np.uint8), 0.5) == []


@pytest.mark.parametrize("content", [None, b"no model"])
async def test_a_model_that_does_not_load_fails_the_step_and_names_the_setting(tmp_path, content):
    if content:
        (tmp_path / "face.onnx").write_bytes(content)
    model = {"FRAGLINE_FACE_MODEL": str(tmp_path / "face.onnx")}
    (tmp_path / "a.mp4").write_bytes(clip(1, audio=False))
    done = await fragline("run", "a.mp4", "--preset", "redact", cwd=tmp_path, env=model)
    assert done.status == 1
    assert "face.onnx' of FRAGLINE_FACE_MODEL cannot be loaded" in done.err
    assert not list(tmp_path.glob("a-fragline/*.mp4"))


def test_few_keyframes_still_cover_every_sighting():
    random = np.random.default_rng(1)
    steps = random.normal(0, 0.002, (600, 2)) + np.repeat(random.normal(0, 0.004, (6, 2)), 100, 0)
    places = 0.45 + np.abs(np.cumsum(steps, axis=0)) % 0.5
    sightings = [(33 * n, Box(x, y, x + 0.1, y + 0.2, 0.9)) for n, (x, y) in enumerate(places)]
    found = keyframes(sightings, 0.05)
    box = moving_box({"start_ms": 0, "end_ms": 20_000, "keyframes": found}, 0, 0)
    for time_ms, face in sightings:
        spare = (np.array(box.at(time_ms)) - np.clip(face[:4], 0, 1)) * [-1, -1, 1, 1]
        assert -1e-4 <= spare.min() <= spare.max() < 0.031
    assert len(found) < 150
