"""Names, times, and text that came from someone else."""

import re
import unicodedata
from datetime import UTC, datetime, timedelta

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_NOT_PLAIN_ASCII = re.compile(r"[^\x20-\x7e]")
# Unicode calls these printable, yet they draw nothing: fillers, joiners and variation selectors.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    r"\U000e0100-\U000e01ef]"
)


def person_name(typed: str) -> str:
    """The one spelling of a person's name, whatever its case and surrounding space."""
    # Not casefold(), which would make one person of "strasse" and "straße".
    return unicodedata.normalize("NFC", typed.strip().lower())


def visible(text: str, *, keep_newlines: bool = False) -> str:
    """`text`, whole, with each invisible or control character spelled out as `⟨U+202E⟩`."""

    def spell(match: re.Match[str]) -> str:
        char = match.group()
        if (char.isprintable() and not _BLANK.match(char)) or (keep_newlines and char == "\n"):
            return char
        return f"⟨U+{ord(char):04X}⟩"

    return _NOT_PLAIN_ASCII.sub(spell, text)


def to_datetime(ms: int) -> datetime:
    """Inside Protem a time is whole milliseconds since the epoch."""
    return _EPOCH + ms * _MILLISECOND


def to_ms(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def rfc3339(ms: int) -> str:
    return to_datetime(ms).isoformat(timespec="milliseconds").replace("+00:00", "Z")
