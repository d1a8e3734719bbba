import asyncio
import shutil

import pytest

from api.server.settings import load_settings
from tests.support import boxes
from tests.support.api import until
from tests.support.ways import tus_file, tus_patch
from tests.system.chaos.disk import filled, small_disk

pytestmark = pytest.mark.embedded_only


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk") as is_mounted:
        if not is_mounted:
            pytest.skip("No tmpfs may be mounted.")
        yield tmp_path / "disk"


@pytest.fixture
def settings(environment, disk):
    return load_settings(data=disk / "data")


async def missing(api):
    return (await api.get(f"{api.url}/readyz")).json["missing"]


async def test_uploads_stop_at_the_reserve_and_go_on_after_a_delete(api, disk):
    kept_id, open_id = await api.synthetic(1), await api.new_file(boxes.init())
    with filled(disk, 40 << 20):
        large_id, offset, piece = await tus_file(api, None), 0, b"RIFF" * (1 << 19)
        while (reply := await tus_patch(api, large_id, offset, piece)).status == 204:
            offset += len(piece)
        assert reply.refusal == (507, "storage_full")
        assert "full" in reply.json["message"]
        assert shutil.disk_usage(disk).free > 6 << 20
        assert await missing(api) == ["disk"]
        assert await api.content(kept_id)

        (await api.post(f"/files/{large_id}/delete")).ok()
        await api.put_fragments(open_id, boxes.seconds(1))
        assert await missing(api) == []


async def test_reads_and_deletes_go_on_when_another_program_takes_the_last_byte(api, disk):
    file_id, open_id = await api.synthetic(1), await api.new_file(boxes.init())
    content = await api.content(other_id := await api.synthetic(2))
    await until(
        lambda: asyncio.to_thread(lambda: (disk / "data/ballast").stat().st_size >= 8 << 20)
    )
    with filled(disk, 0):
        refused = await api.put_fragment(open_id, 0, boxes.seconds(1)[0])
        assert refused.refusal == (507, "storage_full")
        assert await api.content(other_id) == content
        assert (await api.post(f"/files/{file_id}/delete")).ok()["status"] == "deleted"
