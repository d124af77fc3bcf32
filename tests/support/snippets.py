"""Running the examples in a page of the docs."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]

_BLOCK = re.compile(r"^```(\w+)[^\n]*\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def _found(page, language, containing):
    text = (ROOT / page).read_text(encoding="utf-8")
    found = [
        (text.count("\n", 0, block.start(2)), block[2])
        for block in _BLOCK.finditer(text)
        if block[1] == language and containing in block[2]
    ]
    assert found, f"{page} has no {language} block with {containing!r}"
    return found


def blocks(page, language="python", containing=""):
    """The text of each fenced block in a page such as `docs/sdk.md`. There must be one."""
    return [code for _, code in _found(page, language, containing)]


def run(page, containing="", **names):
    """Run the Python blocks in order, in one namespace that starts with `names`. Returns it.

    A traceback gives the line of the page.
    """
    names.setdefault("__name__", "__main__")
    for line, code in _found(page, "python", containing):
        exec(compile("\n" * line + code, str(ROOT / page), "exec"), names)
    return names
