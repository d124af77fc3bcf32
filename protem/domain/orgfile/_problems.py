"""How a fault in the file is told to its author."""

import difflib
import heapq
from collections.abc import Iterable
from typing import NamedTuple

from protem.domain.errors import Invalid
from protem.domain.text import visible

MAX_PROBLEMS = 20
_MAX_SHOWN = 80

Path = tuple[str | int, ...]


class Problem(NamedTuple):
    path: Path
    text: str


def refusal(problems: Iterable[tuple[int, str]], *, more: bool = False) -> Invalid:
    """One error for all of `problems`, each a line number and its cause."""
    lines = [f"line {line}: {text}" for line, text in sorted(problems)]
    if more:
        lines.append("There are more problems; fix these first.")
    return Invalid(
        "invalid_organisation", "\n".join(["The organisation file is not valid.", *lines])
    )


def shown(text: str) -> str:
    """The author's own text, quoted and safe to print."""
    return f"'{visible(text[:_MAX_SHOWN])}{'...' if len(text) > _MAX_SHOWN else ''}'"


def did_you_mean(typed: str, known: Iterable[str], *, otherwise: str) -> str:
    typed = typed[:_MAX_SHOWN].lower()
    # difflib is too slow for thousands of names, so shared fragments choose a few for it.
    fragments = {typed[start : start + 3] for start in range(0, len(typed), 2)}
    likely = heapq.nlargest(
        30, known, key=lambda name: sum(map(name.lower().__contains__, fragments))
    )
    spellings = {name.lower(): name for name in likely}
    close = difflib.get_close_matches(typed, spellings, n=1, cutoff=0.7)
    close = close or [name for name in spellings if name.startswith(f"{typed}@")]
    return f"did you mean {shown(spellings[close[0]])}?" if close else otherwise
