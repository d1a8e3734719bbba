import pytest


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
