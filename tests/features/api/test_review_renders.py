"""What a reviewer is told of the renders that wait for the review."""

from tests.features.dashboard.support import pending_review
from tests.features.redaction.support import box, redact
from tests.features.redaction.test_unchecked import CORNER, GATE
from tests.support.media import clip
from tests.support.service import calling, serving

ZONE = {"x": 0, "y": 0.9, "w": 1, "h": 0.1}


async def test_each_later_render_gives_its_zones_and_unchecked_spans(api, client):
    file_id = await api.upload(clip(cuts=(25,)))
    async with serving(lambda _: {"annotations": [box(3000, 3001, (3000, *CORNER))]}) as model:
        await api.register("/pipeline-endpoints", model)
        steps = GATE | {
            "model": calling(model.id, 2000, needs=["gate"]),
            "check": {"type": "review", "needs": ["model"]},
            "again": {"type": "review", "needs": ["check"]},
            "strict": redact("again", zones=[ZONE]),
            "loose": redact("check", unchecked="keep", box_pad=0),
        }
        review_id = await pending_review(api, await api.start(steps, file_id))
    # Windows begin at keyframes, and the clip's pictures start after 64 ms of sound.
    skipped = [{"start_ms": 0, "end_ms": 2064}, {"start_ms": 4064, "end_ms": 6064}]
    renders = (await client.get_pipeline_review_renders(review_id))["renders"]
    both = {"kinds": ["secret"], "mute_pad_ms": 150, "unchecked": {"video": skipped, "audio": []}}
    assert {each.pop("step_key"): each for each in renders} == {
        "strict": both | {"zones": [ZONE], "box_pad": 0.15, "hides_unchecked": True},
        "loose": both | {"zones": [], "box_pad": 0, "hides_unchecked": False},
    }
    (await api.post(f"/files/{file_id}/delete")).ok()
    renders = (await client.get_pipeline_review_renders(review_id))["renders"]
    assert [each["unchecked"] for each in renders] == [{"video": [], "audio": []}] * 2
