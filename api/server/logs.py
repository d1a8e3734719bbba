"""The server's log: a line for each record, as text or as JSON, and never with a secret."""

import json
import logging
import re

from aiohttp.http import HttpProcessingError

from store.clock.times import iso_time_of_day
from store.monitoring.log_fields import fields_of

# Nothing logs these on purpose, but a library's error can quote whatever it was given.
_SECRET = re.compile(
    r"(ef_[0-9a-f]{16}_|(?:[a-z]t|cb)_[0-9a-f-]{36}_|whsec_)[\w+/=-]+|(://[^/\s:@]*:)[^/\s]+(?=@)"
)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def start_logging(level: int, form: str = "text") -> None:
    handler = logging.StreamHandler()
    handler.setFormatter({"json": JsonLines, "text": TextLines, "bare": BareLines}[form]())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.captureWarnings(True)
    for package in ("api", "ingest", "scheduler", "stepruntime", "store", "windower"):
        logging.getLogger(package).setLevel(level)
    # It logs every failed try, many a second. What matters reaches Fragline as an error.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    logging.getLogger("aiohttp.server").addFilter(is_our_fault)
    logging.getLogger("asyncio").addFilter(is_not_from_kafka)


class BareLines(logging.Formatter):
    """For a person at a terminal, who has one file and one run."""

    def format(self, record: logging.LogRecord) -> str:
        line = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], self.formatMessage(record))
        return _hidden(
            f"{line}\n{self.formatException(record.exc_info)}" if record.exc_info else line
        )

    def formatMessage(self, record: logging.LogRecord) -> str:
        return record.getMessage()


class TextLines(BareLines):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = (f"{name}={value}" for name, value in fields_of(record).items())
        return " ".join([self.formatTime(record), record.levelname, record.getMessage(), *fields])


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "at": iso_time_of_day(int(record.created * 1000)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **fields_of(record),
            **({"traceback": self.formatException(record.exc_info)} if record.exc_info else {}),
        }
        told = {
            name: _hidden(each) if isinstance(each, str) else each for name, each in line.items()
        }
        return json.dumps(told)


def _hidden(text: str) -> str:
    return _SECRET.sub(r"\1\2[hidden]", text)


def is_our_fault(record: logging.LogRecord) -> bool:
    # aiohttp answers malformed HTTP with a 400, and would also log a traceback.
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def is_not_from_kafka(record: logging.LogRecord) -> bool:
    # aiokafka lets a request that was given up run on, and nobody hears that it then fails.
    return not (record.exc_info and type(record.exc_info[1]).__module__ == "aiokafka.errors")
