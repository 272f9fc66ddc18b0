"""Log lines, for people or as JSON. Either way a record is one line, whatever a user put in it."""

import json
import logging
from datetime import UTC, datetime

from recserve.settings import Settings


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message, facts = record.getMessage(), getattr(record, "facts", {})
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        if self._as_json:
            head = {"time": time, "level": record.levelname.lower(), "logger": record.name, "message": message}
            return json.dumps(head | facts | ({"traceback": trace} if trace else {}))
        words = [time, record.levelname, _escaped(message), *(f"{name}={value}" for name, value in facts.items())]
        return "\n    ".join([" ".join(words), *map(_escaped, trace.splitlines())])


def _escaped(text: str) -> str:
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def configure(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings.log_format == "json"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("recserve").setLevel(settings.log_level.upper())
    # It warns of each malformed form, which the answer to that request already does.
    logging.getLogger("python_multipart").setLevel(logging.ERROR)
    logging.captureWarnings(True)
