"""The YAML parser's complaints, in words that point at what was typed."""

import re

import yaml

from protem.domain.errors import Invalid
from protem.domain.orgfile._problems import refusal

# Looked for near the error. The parser often notices these some lines after they occur.
_SLIPS = {
    rb"^ *\t": "this line is indented with a tab; indent with spaces, not tabs",
    rb"^```": "this is a Markdown code fence; delete it",
    rb"^[^#]*\xc2\xa0": "this line has a no-break space (U+00A0); type a plain space",
    rb"^(<{7}|={7}|>{7})": "this is a merge conflict's marker; finish the merge",
}
_LINES_SEARCHED = 20

# By a phrase of the parser's own message.
_FIXES = {
    "nesting depth": "it is nested too many levels deep, so flatten it",
    "tab": "use spaces, not tabs",
    "cannot start any token": "use spaces, not tabs, and quote text that starts with @, ` or %",
    "alias": "quote text that starts with *",
    "flow": "close each [ and {, and inside them quote text that holds {, } or a comma",
    "quoted scalar": "close the quote, and use single quotes around text with a backslash",
}
_USUAL_FIX = "check the indentation, put a space after each colon, and quote text that holds ': '"


def syntax_error(error: yaml.MarkedYAMLError, data: bytes) -> Invalid:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    first = max(line - _LINES_SEARCHED, 0)
    nearby = enumerate(data.split(b"\n", line)[first:line], first + 1)
    slips = [
        (number, slip)
        for number, text in nearby
        for sign, slip in _SLIPS.items()
        if re.match(sign, text)
    ]
    # Never str(error): it may quote the line, and the line may hold a secret.
    cause = str(error.problem)
    if error.context and error.context_mark:
        cause += f" {error.context} from line {error.context_mark.line + 1}"
    fix = next((fix for phrase, fix in _FIXES.items() if phrase in cause), _USUAL_FIX)
    problems = {line: f"this is not YAML ({cause}); {fix}"} | dict(slips)
    return refusal(problems.items())
