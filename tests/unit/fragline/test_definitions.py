import hashlib
import json

import pytest

from fragline import Refusal, parse_definition, read_definition
from fragline.definitions import Definition
from tests.support.api import segment

ENDPOINT = "6f1c2a9e-3b4d-4e5f-8a7b-1c2d3e4f5a6b"
EXISTS = {"path": "a.metadata.width", "op": "exists"}
PROBE = {"type": "probe"}


def issues_of(steps):
    with pytest.raises(Refusal) as refused:
        parse_definition({"steps": steps})
    assert all(issue["message"] for issue in refused.value.issues)
    return sorted((issue["path"], issue["code"]) for issue in refused.value.issues)


def gate(when):
    return {"a": PROBE, "g": {"type": "filter", "needs": ["a"], "when": when}}


@pytest.mark.parametrize(
    ("step_type", "given", "canonical"),
    [
        ("probe", {}, "{}"),
        ("join", {}, "{}"),
        ("sample_frames", {}, '{"every_ms":1000,"max_width":640,"snap_ms":0}'),
        ("detect_scenes", {}, '{"threshold":0.3}'),
        ("detect_scenes", {"threshold": 1.0}, '{"threshold":1}'),
        ("transcribe", {}, "{}"),
        ("detect_faces", {}, '{"every_ms":200,"min_confidence":0.6}'),
        ("detect_pii", {}, '{"categories":["card","email","phone"],"terms":[]}'),
        (
            "endpoint",
            {"endpoint_id": ENDPOINT.upper()},
            f'{{"endpoint_id":"{ENDPOINT}","max_concurrency":8}}',
        ),
        ("review", {}, '{"expires_after_ms":604800000,"on_expiry":"fail"}'),
        (
            "redact_render",
            {"kinds": ["plate", "face"]},
            '{"box_pad":0.15,"kinds":["face","plate"],"mute_pad_ms":150,"zones":[]}',
        ),
        ("publish", {}, '{"formats":["hls"],"source":"input"}'),
    ],
)
def test_digests_never_move(step_type, given, canonical):
    text = (
        '{"steps":{"a":{"granularity":{"mode":"file"},"namespace":"a","needs":[],'
        f'"type":"{step_type}","with":{canonical}}}}}}}'
    )
    parsed = parse_definition({"steps": {"a": {"type": step_type, "with": given}}})
    assert parsed.digest == "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def test_equivalent_definitions_share_a_digest_and_the_normal_form_is_stable():
    terse = {"a": PROBE, "b": PROBE, "c": segment("sample_frames", needs=["b", "a"])}
    spelt_out = {
        "c": segment("sample_frames", 2000.0, needs=["a", "b"], notify=False, namespace="c")
        | {"with": {"every_ms": 1000}, "on_window_error": "fail"},
        "b": PROBE | {"granularity": {"mode": "file"}},
        "a": PROBE | {"needs": [], "with": {}},
    }
    first, second = (parse_definition({"steps": steps}) for steps in (terse, spelt_out))
    assert first.digest == second.digest == parse_definition(first.normal_form).digest
    assert first.digest != parse_definition({"steps": terse | {"d": PROBE}}).digest


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ({}, [("steps", "out_of_range")]),
        ({f"s{n}": PROBE for n in range(65)}, [("steps", "out_of_range")]),
        ({"Bad": PROBE}, [("steps.Bad", "invalid_value")]),
        ({"a": 1}, [("steps.a", "invalid_type")]),
        ({"a": {}}, [("steps.a.type", "required")]),
        ({"a": {"type": "blur"}}, [("steps.a.type", "invalid_value")]),
        ({"a": PROBE | {"need": []}}, [("steps.a.need", "unknown_field")]),
        ({"a": PROBE | {"needs": ["b"]}}, [("steps.a.needs.0", "unknown_step")]),
        ({"a": PROBE | {"needs": ["a"]}}, [("steps.a.needs.0", "cycle")]),
        ({"a": PROBE, "b": PROBE | {"needs": ["a", "a"]}}, [("steps.b.needs.1", "duplicate")]),
        ({"a": PROBE, "b": PROBE | {"namespace": "a"}}, [("steps.b.namespace", "duplicate")]),
        ({"a": segment("probe")}, [("steps.a.granularity.mode", "not_allowed")]),
        ({"a": PROBE | {"notify": True}}, [("steps.a.notify", "not_allowed")]),
        ({"a": PROBE | {"when": EXISTS}}, [("steps.a.when", "not_allowed")]),
        ({"a": {"type": "filter"}}, [("steps.a.when", "required")]),
        ({"a": segment("join", 999)}, [("steps.a.granularity.window_ms", "out_of_range")]),
        ({"a": segment("join", 2000, 1001)}, [("steps.a.granularity.overlap_ms", "out_of_range")]),
        (
            {"a": {"type": "sample_frames", "with": {"every_ms": True, "max_width": 10**30}}},
            [("steps.a.with.every_ms", "invalid_type"), ("steps.a.with.max_width", "out_of_range")],
        ),
        (
            {"a": {"type": "publish", "with": {"source": "redacted"}}},
            [("steps.a.with.source", "not_upstream")],
        ),
        (gate(EXISTS | {"path": "g.metadata.x"}), [("steps.g.when.path", "not_upstream")]),
        (gate(EXISTS | {"op": "eq"}), [("steps.g.when.value", "required")]),
        *(
            (gate(EXISTS | {"path": f"a.{path}"}), [("steps.g.when.path", "invalid_value")])
            for path in (
                "annotations.*.kind",
                "annotations.kind",
                "annotations.0.knd",
                "metadata.x",
            )
        ),
        (
            gate({"path": "a.annotations", "op": "contains", "value": "face"}),
            [("steps.g.when.op", "invalid_value")],
        ),
        (gate({"path": "a.annotations", "op": "some"}), [("steps.g.when.where", "required")]),
        (
            gate({"path": "a.annotations", "op": "some", "where": EXISTS}),
            [("steps.g.when.where.path", "invalid_value")],
        ),
        (gate({"all": []}), [("steps.g.when.all", "out_of_range")]),
        (
            gate({"not": {"not": {"not": {"not": EXISTS}}}}),
            [("steps.g.when.not.not.not.not", "too_deep")],
        ),
    ],
)
def test_each_issue_has_its_path_and_code(steps, expected):
    assert issues_of(steps) == expected


def test_one_broken_field_hides_no_other_issue():
    steps = {
        "a": {"type": "sample_frames", "needs": ["b", "ghost"], "with": {"every_ms": 1}, "x": 1},
        "b": {"type": "filter", "needs": ["a"], "when": {"path": "a.annotations", "op": "like"}},
    }
    assert issues_of(steps) == [
        ("steps.a.needs.0", "cycle"),
        ("steps.a.needs.1", "unknown_step"),
        ("steps.a.with.every_ms", "out_of_range"),
        ("steps.a.x", "unknown_field"),
        ("steps.b.needs.0", "cycle"),
        ("steps.b.when.op", "invalid_value"),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_like_any_other(tmp_path, encoding):
    raw = {"steps": gate(EXISTS | {"op": "eq", "value": "Straße"})}
    path = tmp_path / "pipeline.json"
    path.write_text(json.dumps(raw, indent=2, ensure_ascii=False), encoding, newline="\r\n")
    assert Definition(read_definition(path)).digest == parse_definition(raw).digest


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (b'{\r\n "steps": {\r\n  "a": {"type": "probe"},\r\n }\r\n}', "line [34], column"),
        (b"", "line 1"),
        (b'{\n"steps": "Stra\xdfe"}', "line 2: Save the file as UTF-8"),
        (b"[" * 100_000, "too deep"),
    ],
    ids=["comma", "empty", "latin-1", "deep"],
)
def test_a_file_that_is_not_json_says_where(tmp_path, content, told):
    (tmp_path / "pipeline.json").write_bytes(content)
    with pytest.raises(Refusal, match=told):
        read_definition(tmp_path / "pipeline.json")


def test_a_step_pasted_twice_is_not_quietly_dropped(tmp_path):
    (tmp_path / "p.json").write_text('{"steps": {"a": {"type": "probe"}, "a": {"type": "join"}}}')
    with pytest.raises(Refusal) as refused:
        read_definition(tmp_path / "p.json")
    assert [(i["path"], i["code"]) for i in refused.value.issues] == [("steps.a", "duplicate")]
