"""Each guide's commands, as they stand but for their ports, and the walk through a new detector."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import av
import pytest

from tests.support.faces import face_model
from tests.support.media import need, need_ffmpeg
from tests.system.docs.test_pages import PACKAGES, ROOT

pytestmark = [pytest.mark.heavy, pytest.mark.fresh_interpreters, pytest.mark.timeout(240)]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def free_ports(count):
    with ExitStack() as stack:
        opened = (socket.create_server(("127.0.0.1", 0)) for _ in range(count))
        listeners = list(map(stack.enter_context, opened))
        return [str(each.getsockname()[1]) for each in listeners]


def follow(guide, folder, **variables):
    """Gives what the commands printed, which holds each output that the guide shows."""
    need(shutil.which("curl") and shutil.which("jq"), "curl and jq")
    ports = dict(zip(("8420", "8500"), free_ports(2), strict=True))
    script = re.sub("8420|8500", lambda it: ports[it[0]], "".join(blocks(f"guides/{guide}", "sh")))
    (folder / "examples").symlink_to(ROOT / "examples")
    inherited = {name: v for name, v in os.environ.items() if not name.startswith("FRAGLINE_")}
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with (log := folder / "printed.txt").open("w") as out:
        shell = subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=folder,
            env=inherited | variables | {"PATH": path},
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=out,
            start_new_session=True,
        )
    try:
        status = shell.wait(200)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)  # its server too
    assert status == 0, log.read_text()
    for shown in blocks(f"guides/{guide}", "text"):
        assert shown in log.read_text()
    return log.read_text()


def pictures(path):
    with av.open(path) as video:
        return [frame.to_ndarray(format="gray") for frame in video.decode(video=0)]


def test_a_first_pipeline(tmp_path):
    printed = follow("first-pipeline.md", tmp_path)
    assert printed.index("scenes window 0") < printed.index("upload sealed")
    assert len(list((tmp_path / "frames").glob("*.jpg"))) == 16


def test_cameras_to_server(tmp_path):
    need_ffmpeg()
    printed = follow("cameras-to-server.md", tmp_path)
    listed = printed[printed.rindex("FILENAME") :]
    assert [len(pictures(each)) for each in (tmp_path / "incident").iterdir()] == [4 * 30] * 2
    assert (listed.count("0001.mp4"), len(re.findall("truck-1182-cab$", listed, re.M))) == (2, 1)
    assert len(pictures(tmp_path / "incident.mp4")) == 5 * 30


def test_your_own_model(tmp_path):
    assert "light succeeded" in follow("your-own-model.md", tmp_path)


def test_redact_and_share(tmp_path):
    need_ffmpeg()
    noise = "testsrc2=320x240:rate=5:duration=3,noise=alls=60"
    subprocess.run(["ffmpeg", "-f", "lavfi", "-i", noise, tmp_path / "drive.mp4"], check=True)
    printed = follow("redact-and-share.md", tmp_path, FRAGLINE_FACE_MODEL=str(face_model()))
    assert all(each in printed for each in ("as they were signed", "share.viewed", "revoked"))
    assert len((tmp_path / "links.txt").read_text().split()) == 2

    def detail_of_plate(name, number):
        plate = pictures(tmp_path / name)[number][168:192, 128:192].astype(int)
        return abs(plate[1:] - plate[:-1]).mean()

    kept = [detail_of_plate("video.mp4", n) / detail_of_plate("drive.mp4", n) for n in (0, 14)]
    assert kept[0] < 0.3 < 0.7 < kept[1]


def test_running_it_for_real(tmp_path):
    printed = follow("running-it-for-real.md", tmp_path)
    assert "Claim 4711" in printed
    originals, restored = (
        {path.read_bytes() for path in (tmp_path / name / "media").rglob("*") if path.is_file()}
        for name in ("data", "restored")
    )
    assert len(originals) > 1
    assert restored == originals


def test_a_detector_is_added_by_following_the_page_on_contributing(tmp_path):
    for name in (*PACKAGES, "tests", "services"):
        ignored = shutil.ignore_patterns("node_modules", "__pycache__")
        shutil.copytree(ROOT / name, tmp_path / name, ignore=ignored)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    options, entry, module, test = blocks("internals/contributing.md", "python")
    declarations = tmp_path / "fragline/definitions/step_types.py"
    table = "STEP_TYPES: dict[str, StepType] = {\n"
    declarations.write_text(declarations.read_text().replace(table, f"{options}\n\n{table}{entry}"))
    (tmp_path / "stepruntime/steps/detect_dark.py").write_text(module)
    (tmp_path / "tests/unit/stepruntime/test_dark.py").write_text(test)

    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "--basetemp=tmp", "tests/unit/stepruntime/test_dark.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert "1 passed" in finished.stdout, finished.stdout
