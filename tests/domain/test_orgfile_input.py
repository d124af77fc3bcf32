"""The file as people save and type it: the clean file's result, or a line and a cause."""

import contextlib
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protem import sample
from protem.domain.errors import Invalid
from protem.domain.orgfile import MAX_BYTES, build, load, parse

CLEAN = sample.organisation().decode().replace("maya.chen", "zoé").replace("Maya", "Zoé")
HEAD = "version: 1\npeople:\n  admin: {scopes: [org:admin]}\n"
SECRET = "file: secrets/tickets-mcp"
MCP_URL = "url: http://127.0.0.1:9192/tickets-mcp/mcp"


def problems(data):
    with pytest.raises(Invalid) as refused:
        parse(data.encode() if isinstance(data, str) else data)
    assert refused.value.code == "invalid_organisation"
    return refused.value.message.splitlines()[1:]


SAVED = {
    "BOM": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "NFD": unicodedata.normalize("NFD", CLEAN).encode(),
    "case and spaces": CLEAN.replace("  zoé@northstar.example", '  " ZOÉ@Northstar.example "')
    .replace("owner: ethan", "owner: Ethan")
    .encode(),
    "document marks": f"---\n{CLEAN}...\n".encode(),
    "no-break space": CLEAN.replace("Ethan Park", "Ethan\u00a0Park").encode(),
    "yes": CLEAN.replace("blocked: true", "blocked: yes").encode(),
    "empty list": CLEAN.replace("services: []", "services:").encode(),
    "lower-case method": CLEAN.replace("GET", "get").encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_saved_another_way_means_the_same(form):
    assert parse(SAVED[form]).to_json() == parse(CLEAN.encode()).to_json()


def test_names_that_yaml_would_take_for_other_types_stay_text():
    names = ["no", "010", "1:30", "1.10", "null", "2024-01-02"]
    file = parse((HEAD + "".join(f"  {name}:\n" for name in names)).encode())
    assert set(file.people) == {"admin", *names}


def test_a_display_name_keeps_the_joiners_that_its_script_needs():
    name = "\u0639\u0644\u06cc\u200c\u0631\u0636\u0627"
    assert parse(f"{HEAD}  a: {{displayName: {name}}}".encode()).people["a"].display_name == name


def test_empty_sections_are_empty():
    assert parse(f"{HEAD}roles:\nagents: ~\nservices: null\n".encode()) == parse(HEAD.encode())


def test_a_merge_key_fills_in_what_is_not_written():
    text = f"{HEAD}  a: &a {{displayName: A, scopes: [x:y]}}\n  b: {{displayName: B, <<: *a}}\n"
    person = build(parse(text.encode())).people["b"]
    assert (person.display_name, person.scopes) == ("B", {"x:y"})


# Each row replaces the first text by the second. The fault is on the last line that was put in.
FAULTS = [
    ("version: 1", "version: 2", "write 1"),
    ("version: 1", "version: 1.10", "not a plain whole number"),
    ("approvers: 2", "approvers: 010", "no leading zero"),
    ("approvers: 2", "maxTtlSeconds: 1:30", "not a plain whole number"),
    ("approvers: 2", "approvers: 0", "greater than or equal to 1"),
    ("approvers: 2", "approvers:", "has no value"),
    ("approvers: 2", "aprovers: 2", "did you mean 'approvers'?"),
    ("approvers: 2", "approvers: 2\n        approvers: 1", "is repeated from line"),
    ("blocked: true", "blocked: maybe", "true or false"),
    ("actsFor:", "acts_for:", "did you mean 'actsFor'?"),
    ("  sre@corp:", "  SRE@corp: {}\n  sre@corp:", "another spelling of 'SRE@corp'"),
    (
        "  sponsor2@northstar.example:",
        "  ZOE\u0301@northstar.example:",
        "another spelling of 'zoé@",
    ),
    ("  sre@corp:", "  sre\u200b@corp:", "invisible character U+200B"),
    ("  sre@corp:", f"  {'s' * 257}:", "longer than 256"),
    ("  sre@corp:", "  a@corp, b@corp:", "several names"),
    ("  sponsor2@northstar.example:", "  Temporal:", "is reserved"),
    ("  sponsor2@northstar.example:", "  service:logs-api:", "is reserved"),
    ("  other-agent:", "  protem:", "is reserved"),
    ("  other-agent:", "  other:agent:", "used in URLs and headers"),
    ("  logs-api:", "  ..:", "used in URLs and headers"),
    ("    blocked: true", "\tblocked: true", "not tabs"),
    ('"deployments:*"', "\u201cdeployments:*\u201d", "curly quotes"),
    ('"deployments:*"', '"*"', "misplaced *"),
    ('"deployments:*"', "*", "quote text that starts with *"),
    ('"deployments:*"', '"a:*:b"', "misplaced *"),
    ('"deployments:*"', "!Ref x", "tags"),
    ("[org:agents:operate]", "[org:agents:operat]", "did you mean 'org:agents:operate'?"),
    ("[org:agents:operate]", "[a:b c:d]", "a space or a comma"),
    ("[org:agents:operate]", "org:agents:operate", "takes a list"),
    ("[org:agents:operate]", "[logs: read]", "one piece of text"),
    ("# May revoke", "# May\u2028 revoke", "invisible line break"),
    ("blocked: true", "blocked: true\n    roles: [sponsor]", "is blocked"),
    ("blocked: true", "blocked: true\n    scopes: [org:*]", "is blocked"),
    ("blocked: true", "blocked: true\n    scopes: [org:agents:*]", "is blocked"),
    ("roles: [sponsor]", "roles: [sponsors]", "did you mean 'sponsor'?"),
    ("owner: ethan.park@northstar.example", "owner: ethan.park", "did you mean 'ethan.park@"),
    ("[sre@corp]", "[triage-agent]", "not among the people"),
    ("[triage-agent]", "[triage]", "not among the agents"),
    ("- logs-api", "- log-api", "did you mean 'logs-api'?"),
    ("scenario: devops-incident", "scenario: devops", "not among the scenarios"),
    ("scope: logs:read", "scope: security:review", "not among the scopes of the scenario"),
    ("approvers: 2", "aliases: [deployment:restart]", "already names the action"),
    ("approvers: 2", "free: true", "only an MCP tool"),
    ("free: true", "approvers: 2\n        free: true", "nobody approves a free tool"),
    ("free: true", "free: true\n        aliases: [x]", "name alone"),
    ("/logs/{name}", "/logs/{name}.txt", "whole segment"),
    ("/logs/{name}", "/logs/:name", "whole segment"),
    ("/logs/{name}", "/logs/*", "{name...} for the rest"),
    ("/logs/{name}", "/logs/../{name}", "dot segment"),
    ("/logs/{name}", "/{rest...}/x", "put it last"),
    ("enforcedBy: caller", "enforcedBy: proxy", "needs an 'upstream'"),
    ("enforcedBy: caller", "enforcedBy: gateway", "'caller', 'proxy' or 'resource'"),
    (MCP_URL, "url: ftp://x.example", "http or https"),
    (MCP_URL, "url: http://x.example:port", "http or https"),
    ("url: http://127.0.0.1:9192/runbooks-api", "command: [x]", "only an MCP server"),
    (SECRET, "env: protem_database_url", "Protem's own settings"),
    (SECRET, "fiel: x", "did you mean 'file'?"),
    (SECRET, f"{SECRET}\n        header: Host", "sets this header itself"),
    (SECRET, f"{SECRET}\n        prefix: Token", "quoted with its space"),
    ("\nagents:", "\n---", "second YAML document"),
]


@pytest.mark.parametrize(("old", "new", "cause"), FAULTS, ids=[row[2] for row in FAULTS])
def test_a_fault_is_named_with_its_line(old, new, cause):
    line = (CLEAN[: CLEAN.index(old)] + new).count("\n") + 1
    [problem] = problems(CLEAN.replace(old, new, 1))
    assert problem.startswith(f"line {line}: ")
    assert cause in problem


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[org:admin]", "[]", "nobody holds org:admin"),
        ("sponsor2@northstar.example", "Other-Agent", "is also a person"),
        ("proxy\n    protocol: mcp", "resource\n    protocol: mcp", "needs 'enforcedBy: proxy'"),
        ("enforcedBy: resource", "enforcedBy: caller", "forwards nothing"),
        ("        scope: logs:read\n", "", "has no 'scope'"),
        ("resource: /deployments/{name}", "resource: /{nam}", "did you mean '{name}'?"),
        ("/logs/{name}", "/{a}/{a}", "one placeholder twice"),
        (
            "DELETE\n            path: /deployments/{name}",
            "POST\n            path: /{x...}",
            "same",
        ),
        (SECRET, "", "give exactly one"),
        (SECRET, f"{SECRET}\n        env: X", "give exactly one"),
        (MCP_URL, "command: [x]", "name the 'variable'"),
    ],
)
def test_values_that_do_not_fit_together_are_refused(old, new, cause):
    [problem] = problems(CLEAN.replace(old, new, 1))
    assert cause in problem


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (SECRET, "hunter2"),
        (SECRET, "value: hunter2"),
        (SECRET, "{hunter2}"),
        (SECRET, "env: sk-hunter2"),
        (SECRET, "*hunter2"),
        (SECRET, "!hunter2"),
        (SECRET, '"hunter2'),
        (SECRET, f"{SECRET}\n        prefix: Bearer hunter2"),
        (SECRET, f"{SECRET}\n        header: 'Authorization: hunter2'"),
        (MCP_URL, "url: https://me:hunter2@x.example"),
        (MCP_URL, "url: https://x.example?key=hunter2"),
        (MCP_URL, f"{MCP_URL}\n      token: hunter2"),
    ],
)
def test_a_pasted_secret_is_refused_and_not_repeated(old, new):
    assert "hunter2" not in "".join(problems(CLEAN.replace(old, new)))


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
ROUTES = ", ".join(f"{{method: GET, path: /{n}}}" for n in range(2001))
UNREADABLE = {
    "line 1: this is a Markdown code fence": f"```yaml\n{CLEAN}```\n",
    "no-break space (U+00A0)": CLEAN.replace("version: 1", "version:\u00a01"),
    "merge conflict": CLEAN.replace("\nagents:", "\n<<<<<<< HEAD\nagents:"),
    "more than 16 levels": "[" * 17 + "]" * 17,
    "is empty": b"# nothing yet\n",
    "not a mapping": b"- a\n",
    "save the file as UTF-8": CLEAN.encode("cp1252"),
    "larger than 16 MiB": b"#" * (MAX_BYTES + 1),
    "levels deep": b"[" * 1_000_000,
    "1,000,000 values": BOMB,
    "aliases written out": f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 200}]",
    "names no anchor": "a: &a [*a]",
    "defined twice": "a: &a x\nb: &a y",
    "merges mappings only": "<<: x",
    "key must be text": "[a]: b",
    "2,000 routes": f"{HEAD}services: {{s: {{actions: {{a: {{routes: [{ROUTES}]}}}}}}}}",
}


@pytest.mark.parametrize("cause", UNREADABLE)
def test_a_file_that_cannot_be_read_says_why(cause):
    assert cause in "".join(problems(UNREADABLE[cause]))


def test_problems_are_listed_in_order_up_to_a_bound():
    *listed, last = problems(HEAD + "".join(f"  p{n}: {{roles: [x]}}\n" for n in range(500)))
    assert [problem.partition(":")[0] for problem in listed] == [f"line {n}" for n in range(4, 24)]
    assert "more problems" in last


def test_a_message_holds_no_control_character():
    [problem] = problems(f'{HEAD}"\\e[2J\\u202e": x')
    assert "⟨U+001B⟩[2J⟨U+202E⟩" in problem


@given(
    st.integers(0, len(CLEAN)),
    st.integers(0, 80),
    st.text(" \n\t:-[]{},&*!|>'\"#?<~a1é", max_size=6),
)
def test_any_edit_is_refused_cleanly_or_builds(start, cut, typed):
    with contextlib.suppress(Invalid):
        file = parse((CLEAN[:start] + typed + CLEAN[start + cut :]).encode())
        assert build(load(file.to_json())) == build(file)


def test_the_stored_form_can_be_applied_again_whatever_its_names():
    file = parse(f"{HEAD}  {'é' * 256}: {{displayName: 𠮷田 🦉}}\n".encode())
    assert parse(file.to_json().encode()) == file
