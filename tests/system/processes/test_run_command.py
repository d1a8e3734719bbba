import json
import re

import pytest

from tests.support.media import clip
from tests.support.processes import fragline

pytestmark = pytest.mark.embedded_only  # none of it touches a service


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


async def test_windows_finish_before_the_seal_and_results_stay_in_a_folder(tmp_path):
    (tmp_path / "my drive.mp4").write_bytes(clip(8, audio=False, cuts=(35,), movflags=""))
    done = await fragline("run", "my drive.mp4", "--realtime")
    folder = tmp_path / "my drive-fragline"
    assert done.status == 0
    assert re.search(r"window 0 .* succeeded.*upload sealed.*probe succeeded", done.err, re.S)
    assert f"are in {folder}" in done.err
    assert "1 cut: 0:03.5" in done.out
    assert len(list(folder.glob("frames/*.jpg"))) == 8
    assert json.loads((folder / "results.json").read_bytes())["run"]["status"] == "succeeded"


async def test_a_pipe_and_a_definition_saved_on_windows(tmp_path):
    text = json.dumps({"steps": {"cuts": {"type": "detect_scenes"}}}, indent=2)
    (tmp_path / "d.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    done = await fragline("run", "-", "--definition", "d.json", "--json", stdin=clip(2, cuts=(5,)))
    (cuts,) = done.json["outputs"]["cuts"]
    assert (cuts["window"], cuts["output"]["metadata"]) == (None, {"cut_count": 1})


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"", "is empty"), (b"Dear diary, today", "is text, not audio")],
)
async def test_what_is_no_video_is_one_line_and_leaves_nothing(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.mp4").write_bytes(content)
    assert cause in (await fragline("run", "a.mp4")).only_error
    assert not list(tmp_path.glob("*-fragline"))


async def test_a_broken_definition_gives_its_line_or_every_issue(tmp_path):
    (tmp_path / "d.json").write_text('{"steps": {\n"a": {"type": "probe",}}}')
    assert "line 2" in (await fragline("run", "a.mp4", "--definition", "d.json")).only_error
    (tmp_path / "d.json").write_text('{"steps": {"a": {"type": "prob", "needs": ["b"]}}}')
    done = await fragline("run", "a.mp4", "--definition", "d.json")
    assert done.status == 1
    assert re.findall(r"^  (\S+):", done.err, re.M) == ["steps.a.type", "steps.a.needs.0"]


async def test_wrong_usage_is_status_2():
    assert (await fragline("run")).status == 2
    assert (await fragline("serve", "--role", "cook")).status == 2
