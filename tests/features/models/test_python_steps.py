import json
from pathlib import Path

import av
import pytest

from api.server import engine
from api.server.settings import Role
from fragline import endpoint_app
from stepruntime.process.protocol import CodeSource
from stepruntime.worker.functions import Offer, find_functions
from store.errors import SetupError
from tests.features.clips.support import loop_file
from tests.features.models import functions
from tests.features.models.support import FUNCTIONS, metadata, python, recorded, run_of
from tests.features.telemetry.support import driven, stored
from tests.support import boxes
from tests.support.api import segment, statuses, until
from tests.support.faces import face_model
from tests.support.media import clip, real
from tests.support.processes import fragline, spawn

pytestmark = pytest.mark.heavy

NAMES = ("numbers", "onsets", "leaps", "colours", "loaded", "unruly", "counter", "driving")
FACE_VIDEO = "face-then-no-face-late-audio.mov"
EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def offer():
    return Offer(dict.fromkeys(NAMES, CodeSource(str(FUNCTIONS))))


@pytest.fixture
def as_endpoint(api, aiohttp_server, unused_tcp_port):
    async def as_endpoint(function):
        body = {"url": f"http://127.0.0.1:{unused_tcp_port}", "name": "own"}
        made = (await api.post("/pipeline-endpoints", body)).ok(201)
        app = endpoint_app(function, secret=made["signing_secret"])
        await aiohttp_server(app, port=unused_tcp_port)

    return as_endpoint


def by_name(window_ms, overlap_ms=0, needs=(), **options):
    step = {"needs": [*needs], "with": {"endpoint": "own", **options}}
    return (
        segment("endpoint", window_ms, overlap_ms, **step)
        if window_ms
        else {"type": "endpoint"} | step
    )


@pytest.mark.parametrize(("window_ms", "overlap_ms"), [(2000, 0), (2000, 1000), (None, 0)])
async def test_one_function_gives_the_same_in_process_and_as_an_endpoint(
    api, as_endpoint, window_ms, overlap_ms
):
    await as_endpoint(functions.numbers)
    options = {"every_ms": 300, "params": {"zone": [1, None]}}
    steps = {
        "near": python("numbers", window_ms, overlap_ms, options),
        "frames": segment("sample_frames", **{"with": {"every_ms": 300}}),
        "far": by_name(window_ms, overlap_ms, ["frames"], params=options["params"]),
    }
    await api.succeeded(run_id := await api.start(steps, await api.upload(clip(x264="bframes=2"))))
    near, far = await api.outputs(run_id, "near"), await api.outputs(run_id, "far")
    assert near == far
    assert near[0]["output"]["metadata"]["zone"] == [1, None]
    window = near[0]["window"]
    assert not window or near[0]["output"]["metadata"]["heard"] == [window["end_ms"] * 16, True]
    assert len({each["start_ms"] for each in await api.cuts(run_id, "near")}) >= 20


async def test_sound_is_at_its_time_either_way(api, as_endpoint):
    await as_endpoint(functions.onsets)
    steps = {"near": python("onsets"), "far": by_name(2000)}
    run_id = await api.start(steps, await api.upload(loop_file(0, 6, "fragmented")))
    await api.succeeded(run_id)
    near = await metadata(api, run_id, "near")
    assert near == await metadata(api, run_id, "far") == [{"first_ms": 1000}] * 3


async def test_frames_are_a_sequence_that_may_be_read_in_any_order(api):
    order = [0, 17, 3, -1, 29, 28, 0]
    steps = {
        key: python("leaps", None, 0, {"every_ms": 200, "params": {"order": order}}) for key in "ab"
    }
    steps["scenes"] = {"type": "detect_scenes"}
    file_id = await api.upload(clip(audio=False, cuts=(25,)))
    await api.succeeded(run_id := await api.start(steps, file_id))
    numbers = [n % 30 for n in order] + [1, 2, *range(30)]
    expected = [{"seen": [[n * 200, n * 2 % 40] for n in numbers], "count": 30}]
    assert await metadata(api, run_id, "a") == await metadata(api, run_id, "b") == expected
    assert [cut["start_ms"] for cut in await api.cuts(run_id, "scenes")] == [2500]


async def test_nothing_is_decoded_or_stored_for_a_function_that_reads_no_frame(api):
    file_id = await api.synthetic(4)  # whose samples are no pictures
    await api.succeeded(run_id := await api.start({"a": python("loaded", 1000)}, file_id))
    calls = {}
    for each in await metadata(api, run_id, "a"):
        calls.setdefault(each["pid"], []).append(each["calls"])
    assert all(sorted(counts) == [*range(1, len(counts) + 1)] for counts in calls.values())
    assert len(calls) < 4
    run = await api.ended(await api.start({"a": python("numbers")}, file_id))
    assert run["error"]["code"] == "decode_failed"


async def test_a_file_with_no_pictures_has_no_frames(api):
    file_id = await api.new_file(boxes.init(("soun",)))
    await api.put_fragments(file_id, [boxes.fragment(boxes.run(1, 0, 2000, 100))])
    await api.seal(file_id, 1)
    await api.succeeded(run_id := await api.start({"a": python("counter", ordered=True)}, file_id))
    assert await metadata(api, run_id, "a") == [{"count": 0}]


async def test_a_function_gets_its_windows_telemetry(api, client):
    file_id = (await stored(api, driven([30, 40, 50, 60])))["id"]
    await api.succeeded(run_id := await api.start({"a": python("driving")}, file_id))
    fixes = (await client.get_file_telemetry(file_id))["fixes"]
    speeds = [speed for each in await metadata(api, run_id, "a") for speed in each["speeds"]]
    assert speeds == [fix["speed_kph"] for fix in fixes] != []


@pytest.mark.parametrize(
    ("does", "code", "words"),
    [
        ("raise", "function_error", 'functions.py", line'),
        ("exit", "function_error", "SystemExit: 3"),
        ("crash", "function_killed", "ended with status -6"),
        ("hang", "function_killed", "made no progress"),
    ],
)
async def test_trouble_costs_its_own_step_one_attempt(api, does, code, words):
    options = {"params": {"does": does}, "timeout_ms": 1000}
    steps = {"bad": python("unruly", None, 0, options), "good": python("colours", None)}
    steps["scenes"] = {"type": "detect_scenes"}
    run = await api.succeeded(await api.start(steps, await api.upload(clip(1, audio=False))))
    attempts = {step["step_key"]: step["attempt"] for step in run["steps"]}
    assert attempts == {"bad": 2, "good": 1, "scenes": 1}
    (error,) = (e["error"] for e in await api.events(run["id"]) if e["topic"].endswith("retrying"))
    assert error["code"] == code
    assert words in error["message"]


@pytest.mark.parametrize(
    ("params", "ordered", "words"),
    [
        ({"gives": {"annotations": [{"kind": "a", "start_ms": 0}]}}, False, "annotations.0.end_ms"),
        ({"gives": [1]}, False, "(top)"),
        ({"gives": {"state": 1}}, False, 'state: Only a step with "ordered": true'),
        ({"does": "nan", "times": 1}, True, "metadata.level"),
    ],
)
async def test_a_result_that_is_not_valid_names_the_step_and_the_field(api, params, ordered, words):
    step = python("unruly", None, 0, {"params": {"times": 0} | params}, ordered=ordered)
    run = await api.ended(await api.start({"mine": step}, await api.synthetic(1)))
    assert run["error"]["code"] == "invalid_output"
    assert "step 'mine'" in run["error"]["message"]
    assert words in run["error"]["message"]


async def test_a_function_can_fail_for_good_with_a_code_of_its_own(api):
    step = python("unruly", None, 0, {"params": {"does": "refuse"}})
    run = await api.ended(await api.start({"a": step}, await api.synthetic(1)))
    assert run["error"] == {"code": "lens_covered", "message": "No lens.", "step_key": "a"}


async def test_a_counter_goes_on_over_three_loop_files_and_their_retries(api):
    pipeline_id = await api.new_pipeline({"a": python("counter", 1000, ordered=True)})
    file_ids = [await recorded(api, 3 * n, data=clip(3, audio=False)) for n in range(3)]
    run_ids = [await run_of(api, pipeline_id, file_id) for file_id in file_ids]
    await api.succeeded(run_ids[-1])
    counts = [each["count"] for run_id in run_ids for each in await metadata(api, run_id, "a")]
    assert counts == [*range(1, 10)]


@pytest.mark.parametrize("offer", [None])
async def test_a_step_waits_and_says_so_until_a_worker_has_its_function(api, store, settings):
    steps = {"a": python("loaded"), "scenes": segment("detect_scenes")}
    run_id = await api.start(steps, await api.upload(clip(2, audio=False)))

    async def look():
        run = await api.run(run_id)
        return statuses(run)["scenes"] == "succeeded" and run["steps"][0]["outage"]

    outage = await until(look)
    assert outage["code"] == "function_not_offered"
    assert outage["message"].startswith("steps.a.with.function: No worker offers 'loaded'")
    shown = await fragline(
        "runs", "get", run_id, env={"FRAGLINE_HOST": api.url, "FRAGLINE_TOKEN": api.key}
    )
    assert "No worker offers" in shown.out
    offer = Offer({"loaded": CodeSource(str(FUNCTIONS))})
    async with engine.running_roles(engine.make_services(store, settings, {Role.WORKER}, offer)):
        assert (await api.succeeded(run_id))["steps"][0]["outage"] is None


@pytest.mark.parametrize("offer", [Offer({"loaded": CodeSource(str(FUNCTIONS))}, True)])
async def test_a_worker_for_functions_alone_leaves_other_steps(api):
    steps = {"a": python("loaded"), "scenes": segment("detect_scenes")}
    run_id = await api.start(steps, await api.upload(clip(2, audio=False)))
    await api.some_outputs(run_id, "a", 1)
    assert statuses(await api.run(run_id))["scenes"] == "ready"


@pytest.mark.parametrize("offer", [Offer({"slow": CodeSource(str(FUNCTIONS))}, True)])
async def test_a_worker_for_functions_alone_loads_no_spare_copy_of_a_model(api, settings):
    pipeline_id, pids = await api.new_pipeline({"a": python("slow")}), set()
    for run_id in [await run_of(api, pipeline_id, await api.synthetic(2)) for _ in range(4)]:
        await api.succeeded(run_id)
        pids |= {each["pid"] for each in await metadata(api, run_id, "a")}
    assert len(pids) <= settings.workers


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("import fragline\n\ndef a(:\n", "models.py, line 3: SyntaxError"),
        ("import os\nimport no_such_library\n", "models.py, line 2: ModuleNotFoundError"),
        ("import sys\nsys.exit()\n", "models.py, line 2: SystemExit"),
        ("import os\nos.abort()\n", "models.py: The decoder process ended"),
        ("def a(work): ...\n", "has no function or class marked with @fragline.step"),
        (None, "No such file"),
    ],
)
async def test_a_steps_file_that_does_not_import_stops_the_start(
    environment, tmp_path, text, words
):
    if text:
        (tmp_path / "models.py").write_text(text)
    done = await fragline("serve", "--port", "0", "--steps", tmp_path / "models.py")
    assert (done.status, done.out) == (1, "")
    assert words in done.err
    assert "Traceback" not in done.err


@pytest.mark.fresh_interpreters
async def test_entry_points_offer_modules_and_functions(tmp_path, monkeypatch):
    (tmp_path / "theirs.py").write_text(
        "import fragline\ndef plain(work): ...\n@fragline.step\ndef marked(work): ...\n"
    )
    (info := tmp_path / "theirs-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[fragline.steps]\nall = theirs\none = theirs:plain\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert sorted(await find_functions([])) == ["marked", "one"]
    with pytest.raises(SetupError, match="Two steps are named 'marked'"):
        await find_functions([tmp_path / "theirs.py"])


async def test_run_takes_a_steps_file_with_or_without_a_definition(no_outside_settings, tmp_path):
    (tmp_path / "models.py").write_text("from tests.features.models.functions import colours\n")
    video = real("dashcam-highway.mp4")
    done = await fragline("run", video, "--steps", "models.py", "--json", cwd=tmp_path)
    seen = json.loads(done.out)["outputs"]["colours"][0]["output"]["metadata"]
    with av.open(video) as container:
        whole = next(container.decode(video=0)).to_ndarray(format="rgb24")
    assert seen["shape"] == [360, 640, 3]
    assert seen["mean"] == pytest.approx(whole.mean(axis=(0, 1)), abs=4)

    (tmp_path / "a.json").write_text(json.dumps({"steps": {"mine": python("colors")}}))
    done = await fragline(
        "run", video, "--steps", "models.py", "--definition", "a.json", cwd=tmp_path
    )
    assert "steps.mine.with.function: No worker offers 'colors'. There are: colours." in done.err


@pytest.mark.parametrize(
    ("example", "key"), [("onnx_faces", "faces"), ("count_visitors", "visitors")]
)
async def test_the_examples_find_a_real_face(no_outside_settings, tmp_path, example, key):
    words = ("run", real(FACE_VIDEO), "--steps", EXAMPLES / f"{example}.py", "--json")
    done = await fragline(*words, cwd=tmp_path, env={"FACE_MODEL": str(face_model())})
    outputs = [each["output"] for each in json.loads(done.out)["outputs"][key]]
    counts = [len(each["annotations"]) for each in outputs]
    assert (
        sum(counts) > 1 if key == "faces" else sum(counts) == outputs[-1]["metadata"]["count"] == 1
    )


async def test_run_names_an_exception_on_each_line_and_shows_its_traceback_once(tmp_path):
    (tmp_path / "a.mp4").write_bytes(clip(1, audio=False))
    (tmp_path / "models.py").write_text(
        "import fragline\n@fragline.step\ndef bad(work):\n"
        "    raise ValueError('no weights\\nerror: forged') from KeyError(1)\n"
    )
    process = await spawn("run", "a.mp4", "--steps", "models.py", cwd=tmp_path)
    lines = (await process.communicate())[1].decode().splitlines()
    assert process.returncode == 1
    assert lines[-1] == "error: The run failed: ValueError: no weights (function_error)"
    assert lines.count("| Traceback (most recent call last):") == 1
    assert "| error: forged" in lines
    assert any(line.endswith("will be tried again: ValueError: no weights") for line in lines)
