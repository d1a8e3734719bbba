import shutil

import pytest

from tests.support.processes import fragline

pytestmark = pytest.mark.embedded_only


async def test_a_lost_secret_key_or_database_stops_the_start(deployment, settings, tmp_path):
    (server,), data = deployment.servers, settings.data
    file_id = await deployment.api.synthetic(1)
    assert (await fragline("backup", tmp_path / "backup")).status == 0
    await server.stop()

    (data / "secret.key").unlink()
    said = (await fragline("serve", "--port", 0)).only_error
    assert "secret.key is missing" in said
    assert not (data / "secret.key").exists()
    shutil.copy(tmp_path / "backup/secret.key", data)

    for path in data.glob("fragline.db*"):
        path.unlink()
    for _ in range(2):
        assert "fragline restore" in (await fragline("serve", "--port", 0)).only_error
    assert (await fragline("restore", tmp_path / "backup")).status == 0
    await server.start()
    assert await deployment.api.content(file_id)
