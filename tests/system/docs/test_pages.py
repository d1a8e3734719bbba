"""The manual leads only to what exists."""

import re
from collections import Counter
from pathlib import Path

from tests.system.docs import states

ROOT = Path(__file__).parents[3]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
PACKAGES = ("api", "fragline", "ingest", "scheduler", "stepruntime", "store", "windower")
ADDED_BY_THE_READER = {"stepruntime/steps/detect_dark.py", "tests/unit/stepruntime/test_dark.py"}


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield ((page.parent / path).resolve() if path else page), anchor


def test_every_link_leads_to_a_page_and_a_heading():
    found = [(page, *link) for page in PAGES for link in links(page)]
    broken = [
        (page.name, target.name, anchor)
        for page, target, anchor in found
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert (len(found) > 100, broken) == (True, [])


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set(ROOT.glob("docs/**/*.md")) - {target for target, _ in links(index)} == {index}


def test_every_path_that_a_page_names_exists():
    tops = "|".join((*PACKAGES, "tests", "docs", "examples", "bench", "tools", "sdk", r"\.ci"))
    named = {
        path for page in PAGES for path in re.findall(rf"`((?:{tops})/[\w./-]*)`", prose(page))
    }
    assert {path for path in named if not (ROOT / path).exists()} == ADDED_BY_THE_READER


def test_the_state_diagrams_are_those_of_the_tables():
    assert states.PAGE.read_text() == states.page()


def test_no_folder_of_source_has_over_15_modules():
    modules = (path for name in PACKAGES for path in (ROOT / name).rglob("[!_]*.py"))
    assert [each for each, n in Counter(path.parent for path in modules).items() if n > 15] == []
