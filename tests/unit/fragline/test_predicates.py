import pytest

from fragline.definitions.predicates import evaluate

METADATA = {"one": 1, "yes": True, "none": None, "word": "truck", "list": [1, "a"], "empty": {}}
OUTPUTS = {"a": {"metadata": METADATA, "annotations": [{"kind": "face"}]}}


@pytest.mark.parametrize(
    ("field", "op", "value", "holds"),
    [
        ("none", "exists", ..., True),
        ("absent", "exists", ..., False),
        ("word", "non_empty", ..., True),
        ("empty", "non_empty", ..., False),
        ("one", "non_empty", ..., False),
        ("one", "eq", 1.0, True),
        ("one", "eq", True, False),
        ("yes", "eq", 1, False),
        ("none", "eq", None, True),
        ("one", "ne", "1", True),
        ("absent", "ne", 1, False),
        ("word", "in", ["car", "truck"], True),
        ("yes", "in", [1], False),
        ("one", "gte", 1, True),
        ("one", "gt", 1, False),
        ("yes", "gt", 0, False),
        ("word", "lt", 5, False),
        ("list", "contains", 1.0, True),
        ("list", "contains", True, False),
        ("word", "contains", "ruc", True),
        ("list.1", "eq", "a", True),
        ("list.2", "exists", ..., False),
    ],
)
def test_operators_compare_by_json_type(field, op, value, holds):
    leaf = {"path": f"a.metadata.{field}", "op": op} | ({} if value is ... else {"value": value})
    assert evaluate(leaf, OUTPUTS) is holds


def test_combinations():
    true = {"path": "a.annotations.0.kind", "op": "eq", "value": "face"}
    false = {"path": "skipped.annotations", "op": "non_empty"}
    assert evaluate({"all": [true, {"not": false}, {"any": [false, true]}]}, OUTPUTS)
    assert not evaluate({"all": [true, false]}, OUTPUTS)
