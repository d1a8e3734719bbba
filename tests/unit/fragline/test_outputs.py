import pytest

from fragline import Refusal
from fragline.definitions.step_types import STEP_TYPES
from fragline.outputs import merge_outputs, validate_output

FACE = {"kind": "face", "start_ms": 1000, "end_ms": 2000}
BOX = {"t_ms": 1000, "x": 0.7, "y": 0.1, "w": 0.3, "h": 0.9}


def nested(levels):
    return {"x": nested(levels - 1)} if levels else 1


def test_a_valid_output_gains_both_fields():
    assert validate_output({}) == {"metadata": {}, "annotations": []}
    whole = {"metadata": nested(32), "annotations": [FACE | {"keyframes": [BOX], "track_id": 7}]}
    assert validate_output(whole, (1000, 2000)) == whole


@pytest.mark.parametrize(
    ("output", "path", "code"),
    [
        ({"result": 1}, "result", "unknown_field"),
        ({"metadata": nested(33)}, "metadata", "too_deep"),
        ({"metadata": {"x": "x" * (1 << 20)}}, "", "out_of_range"),
        ({"annotations": [FACE] * 10_001}, "annotations", "out_of_range"),
        ({"annotations": [FACE | {"kind": "Face"}]}, "annotations.0.kind", "invalid_value"),
        ({"annotations": [FACE | {"end_ms": 999}]}, "annotations.0.end_ms", "out_of_range"),
        ({"annotations": [FACE | {"end_ms": 5001}]}, "annotations.0", "out_of_range"),
        (
            {"annotations": [FACE | {"keyframes": [BOX | {"w": 0.31}]}]},
            "annotations.0.keyframes.0",
            "out_of_range",
        ),
        (
            {"annotations": [FACE | {"keyframes": [BOX, BOX]}]},
            "annotations.0.keyframes.1.t_ms",
            "out_of_range",
        ),
    ],
)
def test_an_invalid_output_names_its_field(output, path, code):
    with pytest.raises(Refusal) as refused:
        validate_output(output, (0, 5000))
    assert [(issue["path"], issue["code"]) for issue in refused.value.issues] == [(path, code)]


def test_merged_counts_add_up_and_flags_hold_but_a_services_last_value_wins():
    first = {"word_count": 3, "truncated": True, "language": "en"}
    last = {"word_count": 0, "truncated": False, "language": None}
    outputs = [{"metadata": each, "annotations": [FACE]} for each in (first, last)]
    for step_type, metadata in (("transcribe", first), ("endpoint", last)):
        merged = merge_outputs(outputs, STEP_TYPES[step_type].metadata)
        assert merged == {"metadata": metadata, "annotations": [FACE, FACE]}


@pytest.mark.parametrize(
    ("annotation", "most"),
    [
        ({"keyframes": [{}] * 1000}, 5),
        ({str(number): 0 for number in range(1000)}, 1),
        ({"start_ms": 2}, 100),
    ],
)
def test_a_mistake_that_is_made_everywhere_is_named_a_few_times(annotation, most):
    annotations = [{"kind": "a", "start_ms": 0, "end_ms": 1} | annotation] * 200
    with pytest.raises(Refusal) as refused:
        validate_output({"annotations": annotations})
    assert len(refused.value.issues) == most
    assert refused.value.issues[0]["path"].startswith("annotations.0")
