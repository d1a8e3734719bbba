from functools import partial

import pytest

from tests.support.processes import fragline


@pytest.fixture
def roles():
    return {"api", "ingest"}


async def test_a_hold_is_shown_on_its_file_until_it_is_released(api):
    path = f"/files/{await api.new_file()}"
    assert (await api.read(path))["hold"] is None

    hold = (await api.post(f"{path}/hold", {"reason": "Claim 4411"})).ok()["hold"]
    assert (hold["reason"], hold["placed_by"]) == ("Claim 4411", "tests")
    assert (await api.read(path))["hold"] == hold
    assert (await api.post(f"{path}/hold", {"reason": "Claim 4411"})).ok()["hold"] == hold
    assert (await api.post(f"{path}/hold", {"reason": "Court"})).ok()["hold"]["reason"] == "Court"

    for _ in range(2):
        assert (await api.send("DELETE", f"{path}/hold")).ok()["hold"] is None


@pytest.mark.embedded_only
async def test_a_hold_needs_a_reason_and_a_file_that_is_still_there(api):
    path = f"/files/{await api.new_file()}"
    for body in ({}, {"reason": ""}, {"reason": "\0"}, {"reason": "x" * 2001}):
        assert (await api.post(f"{path}/hold", body)).refusal == (422, "invalid_request")
    (await api.post(f"{path}/delete")).ok()
    assert (await api.post(f"{path}/hold", {"reason": "Late"})).refusal == (409, "file_deleted")


@pytest.mark.embedded_only
async def test_who_only_uploads_is_not_told_of_a_hold(api):
    van = api.using((await api.post("/keys", {"scope": "ingest"})).ok(201)["key"])
    path = f"/files/{await van.new_file()}"
    browser = api.using((await api.post(f"{path}/upload-token")).ok()["token"])
    (await api.post(f"{path}/hold", {"reason": "The driver is suspected"})).ok()
    for each in (van, browser):
        assert (await each.get(f"{path}/upload")).ok(202)["hold"] is None
        assert (await each.read(path))["hold"] is None


@pytest.mark.embedded_only
async def test_the_commands_hold_and_release_a_file_and_show_the_log_and_the_usage(api):
    command = partial(fragline, env={"FRAGLINE_HOST": api.url, "FRAGLINE_TOKEN": api.key})
    file_id = await api.new_file()
    assert "Claim (tests)" in (await command("files", "hold", file_id, "--reason", "Claim")).out
    assert (await command("files", "release", file_id, "--json")).json["hold"] is None
    lines = (await command("audit", "--file", file_id, "--since", "2020-01-01")).out.splitlines()
    assert [line.split()[1] for line in lines] == ["ACTION", "hold.released", "hold.placed"]
    assert "1 of 20000" in (await command("usage")).out
