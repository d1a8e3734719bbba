"""What no detector looked at is not in the copy, as the ffmpeg program reads it."""

import io
import json

import av
import numpy as np
import pytest

from fragline import parse_definition
from tests.features.redaction.support import (
    box,
    metadata_of,
    pictures,
    redact,
    saved_render,
    sound,
    span,
)
from tests.support.api import segment
from tests.support.media import clip
from tests.support.processes import fragline
from tests.support.service import calling, note

HAS_CUT = {"path": "cuts.annotations", "op": "non_empty"}
GATE = {"cuts": segment("detect_scenes"), "gate": segment("filter", needs=["cuts"], when=HAS_CUT)}
NEVER = {
    "probe": {"type": "probe"},
    "never": {
        "type": "filter",
        "needs": ["probe"],
        "when": {"path": "probe.metadata.width", "op": "eq", "value": 0},
    },
}
# With a cut at 2.5 s, the gate lets only the second of three windows through.
SKIPPED = [*range(20), *range(40, 60)]
SKIPPED_S = [0, 1, 4, 5]
CORNER = (0.9, 0.9, 0.1, 0.1)


def obscured(path):
    """The numbers of the pictures in which the clip's white bar cannot be told from its row."""
    return [n for n, picture in enumerate(pictures(path)[1]) if np.ptp(picture[4]) < 100]


def silent_seconds(path):
    samples = sound(path)
    return [n for n in range(6) if not samples[n * 16_000 + 3200 :][:9600].any()]


@pytest.fixture
async def file_id(api):
    return await api.upload(clip(cuts=(25,)))


@pytest.mark.parametrize(
    ("found", "pictures_hidden", "seconds_hidden"),
    [
        ([], SKIPPED, SKIPPED_S),  # nothing tells whether it watches or listens
        ([box(3000, 3001, (3000, *CORNER))], SKIPPED, []),
        ([span(3000, 3001)], [], SKIPPED_S),
    ],
)
async def test_windows_that_a_filter_kept_from_a_service_are_hidden(
    api, endpoint, file_id, tmp_path, found, pictures_hidden, seconds_hidden
):
    model = await endpoint(lambda _: {"annotations": found})
    steps = GATE | {"model": calling(model.id, 2000, needs=["gate"]), "render": redact("model")}
    render = await saved_render(api, await api.start(steps, file_id), tmp_path)
    assert (obscured(render.path), silent_seconds(render.path)) == (pictures_hidden, seconds_hidden)
    unchecked_ms = (await api.file(file_id))["duration_ms"] - 2000
    assert [render.metadata[name] for name in ("unchecked_ms", "obscured_ms", "silenced_ms")] == [
        unchecked_ms,
        unchecked_ms if pictures_hidden else 0,
        unchecked_ms if seconds_hidden else 0,
    ]


async def test_keep_leaves_those_windows_as_they_are(api, endpoint, file_id, tmp_path):
    model = await endpoint(lambda _: {"annotations": [box(3000, 3001, (3000, *CORNER))]})
    steps = GATE | {
        "model": calling(model.id, 2000, needs=["gate"]),
        "render": redact("model", unchecked="keep"),
    }
    render = await saved_render(api, await api.start(steps, file_id), tmp_path)
    assert (obscured(render.path), silent_seconds(render.path)) == ([], [])
    assert (render.metadata["unchecked_ms"] >= 4000, render.metadata["obscured_ms"]) == (True, 0)


@pytest.mark.parametrize(
    ("detectors", "kind", "pictures_hidden", "seconds_hidden"),
    [
        ({"last": {"type": "detect_faces", "needs": ["never"]}}, "face", [*range(60)], []),
        (
            {
                "text": {"type": "transcribe", "needs": ["never"]},
                "last": {"type": "detect_pii", "needs": ["text"]},
            },
            "pii.spoken",
            [],
            [*range(6)],
        ),
    ],
)
async def test_a_detector_that_was_skipped_behind_a_join_hides_its_whole_track(
    api, file_id, tmp_path, detectors, kind, pictures_hidden, seconds_hidden
):
    meeting = {"type": "join", "needs": ["last", "probe"]}
    steps = NEVER | detectors | {"any": meeting, "render": redact("any", kinds=[kind])}
    render = await saved_render(api, await api.start(steps, file_id), tmp_path)
    assert (obscured(render.path), silent_seconds(render.path)) == (pictures_hidden, seconds_hidden)


async def test_sound_that_a_service_did_not_transcribe_is_silent(api, endpoint, file_id, tmp_path):
    model = await endpoint(lambda _: {"annotations": [note("speech.word", 3000, text="hello")]})
    steps = GATE | {
        "model": calling(model.id, 2000, needs=["gate"]),
        "pii": {"type": "detect_pii", "needs": ["model"]},
        "render": redact("pii", kinds=["pii.spoken"]),
    }
    render = await saved_render(api, await api.start(steps, file_id), tmp_path)
    assert (obscured(render.path), silent_seconds(render.path)) == ([], SKIPPED_S)


async def test_pictures_of_which_a_service_got_no_frames_are_hidden(
    api, endpoint, file_id, tmp_path
):
    model = await endpoint(lambda _: {})
    steps = GATE | {
        "frames": segment("sample_frames", needs=["gate"]),
        "model": calling(model.id, needs=["frames"]),
        "render": redact("model", kinds=["face"]),
    }
    render = await saved_render(api, await api.start(steps, file_id), tmp_path)
    assert obscured(render.path) == SKIPPED


@pytest.mark.parametrize("is_same_service", [True, False])
async def test_only_branches_with_the_same_detector_cover_for_each_other(
    api, endpoint, file_id, is_same_service
):
    first = await endpoint(lambda _: {})
    second = first if is_same_service else await endpoint(lambda _: {})
    steps = GATE | {
        "rest": segment("filter", needs=["cuts"], when={"not": HAS_CUT}),
        "one": calling(first.id, 2000, needs=["gate"]),
        "other": calling(second.id, 2000, needs=["rest"]),
        "render": redact("one", "other"),
    }
    run = await api.succeeded(await api.start(steps, file_id))
    whole_ms = (await api.file(file_id))["duration_ms"]
    metadata = await metadata_of(api, run["id"], "render")
    assert metadata["obscured_ms"] == (0 if is_same_service else whole_ms)


@pytest.mark.heavy
async def test_a_picture_that_the_detector_could_not_decode_is_not_copied(
    with_face_model, api, tmp_path
):
    whole = clip(3, audio=False)
    with av.open(io.BytesIO(whole)) as container:
        lost = [bytes(packet) for packet in container.demux(video=0)][14]
    # Its slice names parameters that do not exist, and the rest of it is as it was.
    broken = lost[:5] + b"\x98\x01" + lost[7:]
    steps = {"faces": {"type": "detect_faces"}, "render": redact("faces", kinds=["face"])}
    run_id = await api.start(steps, await api.upload(whole.replace(lost, broken)))
    render = await saved_render(api, run_id, tmp_path)
    assert broken[7:] not in render.path.read_bytes()
    assert (render.metadata["obscured_ms"], render.metadata["copied_frames"]) == (100, 20)


@pytest.mark.heavy
async def test_the_command_says_how_much_was_unchecked(with_face_model, tmp_path):
    (tmp_path / "a.mp4").write_bytes(clip(audio=False, cuts=(25,)))
    for choice, fate in (({}, "0:04.0 wholly obscured"), ({"unchecked": "keep"}, "NOT hidden")):
        steps = GATE | {
            "faces": segment("detect_faces", needs=["gate"]),
            "render": redact("faces", kinds=["face"], **choice),
        }
        (tmp_path / "d.json").write_text(json.dumps({"steps": steps}))
        done = await fragline("run", "a.mp4", "--definition", "d.json", cwd=tmp_path)
        assert f"0 blurred, 0 muted; 0:04.0 unchecked: {fate}" in done.out
    assert obscured(tmp_path / "a-fragline/a-render.mp4") == SKIPPED


def test_only_keep_changes_a_digest():
    def digest(**options):
        return parse_definition({"steps": {"render": redact(**options)}}).digest

    assert digest() == digest(unchecked="hide") != digest(unchecked="keep")
