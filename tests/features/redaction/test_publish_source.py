"""Which file a `publish` step serves when it does not say."""

import pytest

from fragline import Refusal, parse_definition
from tests.features.redaction.support import metadata_of, pictures, redact
from tests.support.media import clip

RENDER = redact(zones=[{"x": 0, "y": 0, "w": 1, "h": 1}])


def publish(*needs, **options):
    return {"type": "publish", "needs": [*needs], "with": options}


async def test_after_a_render_it_serves_the_copy_unless_it_names_the_input(api, tmp_path):
    steps = {
        "render": RENDER,
        "between": {"type": "probe", "needs": ["render"]},
        "share": {"type": "publish", "needs": ["between"]},
        "original": publish("render", source="input"),  # as every older stored version has it
    }
    run_id = await api.start(steps, await api.upload(clip(1)))
    await api.succeeded(run_id)
    shared, original = [
        await api.download((await metadata_of(api, run_id, name))["source_url"])
        for name in ("share", "original")
    ]
    (tmp_path / "shared.mp4").write_bytes(shared)
    assert pictures(tmp_path / "shared.mp4")[1].max() < 100  # the clip's bar is white
    assert original == clip(1)


def test_the_normal_form_spells_the_source_out():
    steps = {"render": RENDER, "after": publish("render"), "beside": publish()}
    parsed = parse_definition({"steps": steps})
    assert [parsed.steps[key].options["source"] for key in ("after", "beside")] == [
        "redacted",
        "input",
    ]
    assert parse_definition(parsed.normal_form).digest == parsed.digest


def test_after_several_renders_the_source_is_required():
    renders = {"a": RENDER, "b": RENDER}
    with pytest.raises(Refusal) as refused:
        parse_definition({"steps": renders | {"share": publish("a", "b")}})
    assert [(each["path"], each["code"]) for each in refused.value.issues] == [
        ("steps.share.with.source", "required")
    ]
    parse_definition({"steps": renders | {"share": publish("a", "b", source="input")}})
