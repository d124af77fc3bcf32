"""Where the log goes, and in what form."""

import json
import logging
import re
import traceback

from protem.domain.errors import ProtemError
from protem.domain.text import rfc3339, visible
from protem.settings import Settings

# Protem logs none of these itself, but a library may: a token, and a URL's password or query.
_SECRET = re.compile(r"(?<=ptm_)[\w-]+|(?<=://)[^/\s]+(?=@)|(?<=\S\?)[^\s'\"]+")


def _trace_of(error: BaseException) -> str:
    """Where it was raised, without the text of the exception, which often quotes the input."""
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in chain:
        chain.append(link)
        inner = link.exceptions[0] if isinstance(link, BaseExceptionGroup) else None
        link = inner or link.__cause__ or link.__context__
    return "\n".join(
        "".join(traceback.format_tb(e.__traceback__))
        + type(e).__qualname__
        + (f" ({e.code})" if isinstance(e, ProtemError) else "")
        for e in reversed(chain)
    )


class Formatter(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": rfc3339(round(record.created * 1000)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _SECRET.sub("[hidden]", record.getMessage()),
        }
        if record.exc_info and record.exc_info[1]:
            entry["exception"] = _trace_of(record.exc_info[1])
        if self._as_json:
            return json.dumps(entry)
        line = f"{entry['time']} {record.levelname} {visible(entry['message'])}"
        return f"{line}\n{entry['exception']}" if "exception" in entry else line


class _OnceASecond(logging.Filter):
    """During an outage every call fails alike, and would each write the same line."""

    def __init__(self) -> None:
        super().__init__()
        self._second = 0
        self._written: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith("protem.store"):
            return True
        if int(record.created) != self._second:
            self._second, self._written = int(record.created), set()
        is_new = record.getMessage() not in self._written
        self._written.add(record.getMessage())
        return is_new


def configure(settings: Settings) -> None:
    """To standard error. Libraries stay at warnings, since below that they log URLs and bodies."""
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(as_json=settings.log_format == "json"))
    handler.addFilter(_OnceASecond())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.captureWarnings(True)
    logging.getLogger("protem").setLevel(settings.log_level.upper())
