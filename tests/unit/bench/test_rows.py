from xml.etree import ElementTree

import pytest

from bench.harness.chart import chart
from bench.harness.rows import Row, table


@pytest.mark.parametrize(
    ("sense", "ours", "theirs", "marks", "verdict"),
    [
        ("times as much", [1, 79, 900], [100], (0.8, 1), "MISSED"),
        ("times as much", [80], [100], (0.8, 1), "holds"),
        ("times less", [10], [79], (8, 12), "MISSED"),
        ("times less", [10], [120], (8, 12), "goal met"),
        ("within", [61], [10], (6, 2), "MISSED"),
        ("within", [30], [10], (6, 2), "holds"),
        ("within", [30], [10], (), "reported"),
        ("within", [30], [], (6, 2), "not measured"),
    ],
)
def test_a_row_is_judged_by_its_medians(sense, ours, theirs, marks, verdict):
    row = Row("A row", "ms", ours, "a peer", theirs, sense, *marks)
    assert table([row]).endswith(f"| {verdict} |")
    assert (row.margin is not None and row.margin >= 1) == (verdict in ("holds", "goal met"))


def test_the_chart_shows_each_measured_target():
    rows = [
        Row("<Won>", "ms", [1], "a & b", [9], "times less", 8),
        Row("Only reported", "ms", [1], "a", [9], "times less"),
        Row("No peer", "ms", [1], "a", [], "times less", 8),
    ]
    words = set(ElementTree.fromstring(chart(rows)).itertext())
    assert {"<Won>", "beside a & b; target 8", "9.00 times less"} <= words
    assert not {"Only reported", "No peer"} & words
