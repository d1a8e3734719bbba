"""`fragline run` has no server, so what goes wrong inside it must show in the terminal."""

import pytest

from tests.support.media import clip
from tests.support.processes import spawn

pytestmark = pytest.mark.embedded_only

BROKEN_PYAV = """
import av

def refuse(*arguments, **options):
    raise TypeError("open() got an unexpected keyword argument")

av.open = refuse
"""


@pytest.mark.heavy
async def test_run_shows_why_a_decoder_failed_and_names_no_server(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(BROKEN_PYAV)
    (tmp_path / "a.mp4").write_bytes(clip(1, audio=False))
    env = {"PYTHONPATH": str(tmp_path), "FRAGLINE_RETRY_BASE_MS": "10"}
    process = await spawn("run", "a.mp4", cwd=tmp_path, env=env)
    shown = b"".join(await process.communicate()).decode()
    assert process.returncode == 1
    assert "TypeError: open() got an unexpected keyword argument" in shown.splitlines()
    assert "server" not in shown
