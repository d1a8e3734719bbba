"""Writes the page of state diagrams from the tables: python -m tests.system.docs.states"""

from pathlib import Path

from store.states import CLIP, FILE, RUN, STEP, TASK

PAGE = Path(__file__).parents[3] / "docs/internals/states.md"

_INTRODUCTION = """# States

`store/states.py` lists every change of status that a file, clip, run, step or task may make. The
database refuses any other status, and the code and the simulation check each change. The statuses
are `Literal` types and not enums, so that a row holds the very words that the API returns.

This page is made from those tables by `python -m tests.system.docs.states`.
"""
_NOTES = [
    (FILE, "Users see `receiving` as `created`, `uploading` or `processing` for some ways in."),
    (
        CLIP,
        "A clip whose footage is all on the server is `processing` by the time that it is seen.",
    ),
    (RUN, "A retry reopens a run that has ended. A run in a batch then waits for room again."),
    (STEP, "A retry takes a step that has ended back to `pending`."),
    (TASK, "A task is `running` from its claim until the scheduler has settled its report."),
]


def diagram(machine):
    arrows = [f"[*] --> {next(iter(machine.transitions))}"]
    arrows += [f"{old} --> {new}" for old, news in machine.transitions.items() for new in news]
    return "\n    ".join(["```mermaid\nstateDiagram-v2", *arrows]) + "\n```"


def page():
    sections = (f"\n## A {it.subject}\n\n{note}\n\n{diagram(it)}\n" for it, note in _NOTES)
    return _INTRODUCTION + "".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page())
