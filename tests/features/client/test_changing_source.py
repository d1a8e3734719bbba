import os

import pytest

from fragline import MediaError
from tests.support import boxes

DATA = boxes.weighty(0, 24, 1 << 20)  # more than the uploader reads ahead


def write_over(path):
    before = path.stat()
    with path.open("r+b") as file:
        file.write(boxes.weighty(1, 24, 1 << 20))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("original", [False, True])
@pytest.mark.parametrize("change", [write_over, lambda path: os.truncate(path, 12 << 20)])
async def test_a_file_that_changes_during_its_upload_is_not_sealed(
    api, client, tmp_path, change, original
):
    (path := tmp_path / "a.mp4").write_bytes(DATA)
    with pytest.raises(MediaError, match="while it was being read"):
        await client.upload_fragmented(path, original=original, on_created=lambda _: change(path))
    (file,) = await api.every("/files")
    assert file["status"] in ("receiving", "uploading")
    assert not file["byte_size"] or DATA.startswith(await api.content(file["id"]))


async def test_a_file_that_is_only_renamed_arrives_whole(api, client, tmp_path):
    (path := tmp_path / "a.mp4").write_bytes(DATA)
    result = await client.upload_fragmented(path, on_created=lambda _: path.rename(tmp_path / "b"))
    assert await api.content(result.file["id"]) == DATA
