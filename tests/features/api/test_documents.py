"""The JSON Schema of a definition and the OpenAPI document, beside what the server does."""

import json
import re
from copy import deepcopy
from pathlib import Path

import jsonschema_rs
import pytest

from fragline import Refusal, parse_definition
from fragline.definitions.schema import definition_schema
from fragline.definitions.step_types import STEP_TYPES
from tests.features.clips.support import raise_each_topic
from tests.support.api import segment
from tests.support.service import calling, note

ROOT = Path(__file__).parents[3]
ENDPOINT = "6f1c2a9e-3b4d-4e5f-8a7b-1c2d3e4f5a6b"
PATH = "probe.metadata.duration_ms"
TESTS = [
    {"path": "probe.annotations", "op": "non_empty"},
    {"path": PATH, "op": "eq", "value": "a"},
    {"not": {"path": PATH, "op": "gt", "value": 1}},
    {"path": "file.labels.a.b", "op": "exists"},
    {"any": [{"path": PATH, "op": "in", "value": [1, None]}]},
]
BOX = {"x": 0.1, "y": 0.1, "w": 0.5, "h": 0.5}
OPTIONS = {
    "sample_frames": {"every_ms": 1000, "max_width": 640, "snap_ms": 0},
    "detect_scenes": {"threshold": 0.3},
    "transcribe": {"language": "en"},
    "detect_faces": {"every_ms": 200, "min_confidence": 0.6},
    "detect_pii": {"categories": ["card"], "terms": ["a"]},
    "endpoint": {"endpoint_id": ENDPOINT, "endpoint": None, "max_concurrency": 8, "params": {}},
    "python": {"function": "a", "every_ms": 100, "max_width": 64, "params": {}, "timeout_ms": 1000},
    "review": {"instructions": "a", "expires_after_ms": 60_000, "on_expiry": "fail"},
    "redact_render": {"kinds": ["face"], "box_pad": 0.1, "mute_pad_ms": 0, "zones": [BOX]}
    | {"unchecked": "keep"},
    "publish": {"formats": ["hls"], "source": "input"},
}
ODD_VALUES = [
    *(None, True, -1, 0, 0.5, 1, 2000.0, 10**7, 2**53, [], {}, ["a", "a"], ["probe"], [1]),
    *("", "a", "A b", "a\n", "a\0", "a" * 2001, "file", "segment", "in", "exists", "probe"),
    *(f"{PATH}.", "probe.metadata", "probe.annotations" + ".0" * 15, ENDPOINT.upper()),
    *(list(map(str, range(count))) for count in (17, 65, 257)),
]
STRAY_FIELDS = {"x": 1, "notify": True, "when": TESTS[0], "value": 1, "window_ms": 2000}
# A schema cannot relate one value to another.
OF_RELATIONS = re.compile(
    "There is no step|would wait for itself|already writes|No step that this filter needs"
    r"|at most half of|exactly one redact_render|levels deep|x \+ w and"
)


@pytest.fixture(scope="module")
def validator():
    jsonschema_rs.meta.validate(definition_schema())
    return jsonschema_rs.validator_for(definition_schema())


def with_every_field(name):
    options = OPTIONS.get(name) or STEP_TYPES[name].options().model_dump()
    step = {"type": name, "needs": ["probe"], "namespace": "out", "with": options}
    assert step["with"].keys() == STEP_TYPES[name].options.model_fields.keys()
    step["granularity"] = {"mode": "file"}
    if STEP_TYPES[name].allows_segments:
        step |= segment(name, on_window_error="continue", notify=True)
    if STEP_TYPES[name].is_users_own:
        step["ordered"] = True
    if name == "filter":
        step["when"] = {"all": TESTS}
    return {"$schema": "a", "steps": {"probe": {"type": "probe"}, "step": step}}


def changes_of(value):
    """Copies that each differ from it in one place."""
    yield from ODD_VALUES
    if isinstance(value, dict):
        yield from (value | {name: stray} for name, stray in STRAY_FIELDS.items())
        for name, inner in value.items():
            rest = {other: value[other] for other in value if other != name}
            yield from (rest, rest | {name.upper(): inner})
            yield from (value | {name: changed} for changed in changes_of(inner))
    elif isinstance(value, list):
        yield value * 2
        for at, inner in enumerate(value):
            yield from ([*value[:at], changed, *value[at + 1 :]] for changed in changes_of(inner))


def issues_of(definition):
    try:
        parse_definition(definition)
    except Refusal as refusal:
        return refusal.issues
    return []


@pytest.mark.parametrize("step_type", STEP_TYPES)
def test_the_schema_and_the_parser_agree_on_each_change_to_a_step(validator, step_type):
    good = with_every_field(step_type)
    assert (issues_of(good), validator.is_valid(good)) == ([], True)
    differing = []
    for changed in changes_of(good):
        issues = issues_of(changed)
        is_only_related = issues and all(OF_RELATIONS.search(each["message"]) for each in issues)
        if not is_only_related and validator.is_valid(changed) == bool(issues):
            differing.append((issues, str(changed)[:400]))
    assert differing == []


def examples():
    """Those in `examples/`, and those that the docs show."""
    texts = [path.read_text() for path in ROOT.glob("examples/*.json")]
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        texts += re.findall(r'```json\n(\{\s*"(?:\$schema|steps)".*?)```', page.read_text(), re.S)
    return texts


async def test_the_served_schema_and_the_server_agree_on_the_examples(api, service):
    served = jsonschema_rs.validator_for(await api.using(None).read("/definition.schema.json"))
    await api.register("/pipeline-endpoints", service)
    await api.register("/pipeline-endpoints", service, name="plates")
    assert len(examples()) >= 3
    for number, text in enumerate(examples()):
        good = json.loads(re.sub(r'("endpoint_id": *")[^"]*', rf"\g<1>{service.id}", text))
        misspelt = deepcopy(good)
        next(iter(misspelt["steps"].values()))["need"] = []
        for definition, status in ((good, 201), (misspelt, 422)):
            reply = await api.post("/pipelines", {"name": str(number), "definition": definition})
            assert (reply.status, served.is_valid(definition)) == (status, status == 201), text


async def test_the_requests_that_fragline_sends_are_as_the_document_says(api, store, service):
    document = await api.read("/openapi.json")
    await api.register("/webhooks", service, topics=["*", "finding.*"])
    await api.register("/pipeline-endpoints", service)
    service.answer = lambda _: {"metadata": {"seen": True}, "annotations": [note("a", 1000)]}
    steps = {"a": calling(service.id, 1000, notify=True), "b": calling(service.id, needs=["a"])}
    runs = [{"file_id": await api.synthetic(2)}]
    await api.post(
        "/pipeline-batches",
        {"pipeline_id": await api.new_pipeline(steps), "runs": runs, "alerts": True},
    )
    await service.has_heard(1, lambda heard: b'batch.completed"' in heard.body)

    await raise_each_topic(api, store.database)

    def name_of(heard):
        if (topic := json.loads(heard.body).get("topic")) is None:
            return "endpointRequest"
        return (
            next(
                (
                    kind
                    for kind in ("batch", "file", "clip", "stream", "finding")
                    if f"{kind}." in topic
                ),
                "run",
            )
            + "Webhook"
        )

    for name, path_item in document["webhooks"].items():
        operation = path_item["post"]
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        schema |= {"components": document["components"]}
        for heard in await service.has_heard(1, lambda heard, name=name: name_of(heard) == name):
            jsonschema_rs.validate(schema, json.loads(heard.body), validate_formats=True)
            assert all(each["name"] in heard.http.headers for each in operation["parameters"])
