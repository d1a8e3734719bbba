"""What the server's commands share."""

import logging
from pathlib import Path
from typing import Annotated

import typer
from aiohttp.http import HttpProcessingError

DataFolder = Annotated[
    Path | None,
    typer.Option("--data", metavar="DIR", readable=False, help="Default: FRAGLINE_DATA."),
]


def start_logging(level: int) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    for package in ("api", "ingest", "scheduler", "stepruntime", "store", "windower"):
        logging.getLogger(package).setLevel(level)
    # It logs every failed try, many a second. What matters reaches Fragline as an error.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    logging.getLogger("asyncio").addFilter(_is_not_from_kafka)


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp answers malformed HTTP with a 400, and would also log a traceback."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def _is_not_from_kafka(record: logging.LogRecord) -> bool:
    """aiokafka lets a request that was given up run on, and nobody hears that it then fails."""
    return not (record.exc_info and type(record.exc_info[1]).__module__ == "aiokafka.errors")
