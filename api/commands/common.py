"""What the server's commands share."""

from pathlib import Path
from typing import Annotated

import typer

DataFolder = Annotated[
    Path | None,
    typer.Option("--data", metavar="DIR", readable=False, help="Default: FRAGLINE_DATA."),
]
StepFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--steps", metavar="FILE", readable=False, help="Python with @fragline.step functions."
    ),
]
