"""What a valid organisation file means, and how it is kept and compared."""

import json
import re
from pathlib import Path

import jsonschema
import yaml

from protem import sample
from protem.domain.organisation import ADMIN, APPROVE, Action, Route, Scenario, Secret, Upstream
from protem.domain.orgfile import Change, bootstrap, build, difference, json_schema, load, parse

DOCS = Path(__file__).parents[2] / "docs"
SAMPLE = parse(sample.organisation())


def edited(*replacements):
    text = sample.organisation().decode()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new, 1)
    return parse(text.encode())


def service(keys):
    head = "version: 1\npeople: {a: {scopes: [org:admin]}}\nservices:\n  s: "
    return build(parse(f"{head}{{{keys}}}".encode())).services["s"]


def test_the_sample_has_its_cast():
    org = build(SAMPLE)
    assert org.people["maya.chen@northstar.example"].scopes == {APPROVE, "runbooks:read"}
    assert org.holds("ethan.park@northstar.example", "deployments:write")
    assert not org.holds("ethan.park@northstar.example", "runbooks:read")
    auditor = org.people["auditor@northstar.example"]
    assert [name for name, s in org.scenarios.items() if auditor.covers(s)] == ["security"]
    assert org.agents["triage-agent"].services == set(org.services)
    assert org.agents["triage-agent"].acts_for == {"sre@corp"}
    assert org.agents["access-broker"].services == set()
    assert org.agents["access-broker"].broker_for == {"triage-agent"}


def test_the_sample_has_its_services():
    org = build(SAMPLE)
    read = org.action("runbooks-api", "runbooks:read")
    assert read.name == "runbook:read"
    assert read.routes == (Route("GET", "/runbooks/{name}", "/runbooks/{name}"),)
    assert org.action("deployments-api", "deployment:delete").approvers == 2
    free = Action("get_ticket", "", Scenario("", ()), free=True)
    assert org.action("tickets-mcp", "get_ticket") == free


def test_the_samples_upstreams_can_be_moved():
    services = build(parse(sample.organisation("http://127.0.0.1:5/"))).services
    assert services["tickets-mcp"].upstream == Upstream(
        "http://127.0.0.1:5/tickets-mcp/mcp", secret=Secret(file="secrets/tickets-mcp")
    )


def test_a_service_that_says_nothing_is_regulated_and_has_no_actions():
    silent = service("")
    assert (silent.data_class, silent.actions) == ("regulated", {})


def test_a_secret_in_another_header_has_no_prefix():
    upstream = "{url: 'https://x.example', secret: {env: KEY, header: x-api-key}}"
    secret = service(f"enforcedBy: proxy, upstream: {upstream}").upstream.secret
    assert secret == Secret(env="KEY", header="X-Api-Key", prefix="")


def test_a_command_keeps_its_arguments_as_typed_and_in_order():
    upstream = "{command: [run, no, 010, 1:30, 1.10, no], secret: {env: A, variable: B}}"
    built = service(f"enforcedBy: proxy, protocol: mcp, upstream: {upstream}").upstream
    assert built.command == ("run", "no", "010", "1:30", "1.10", "no")
    assert built.secret == Secret(env="A", variable="B")


def test_the_first_organisation_has_only_an_administrator():
    people = build(load(bootstrap().to_json())).people
    assert {name: person.scopes for name, person in people.items()} == {"admin": {ADMIN}}


def test_the_stored_form_loads_as_the_same_file():
    assert load(SAMPLE.to_json()) == SAMPLE


def test_the_same_meaning_is_stored_as_the_same_text():
    same = edited(
        ("[org:agents:approve, runbooks:read]", "[runbooks:read, org:agents:approve]"),
        ("[sre@corp]", "[sre@corp, SRE@corp]"),
        ("path: /invoke", "path: /invoke\n            resource: /invoke"),
        ("    dataClass: regulated\n", ""),
    )
    assert same.to_json() == SAMPLE.to_json()
    assert difference(SAMPLE, same) == []


def test_what_version_1_stored_still_loads():
    # Stores hold text like this. Never edit it to make a change pass.
    stored = """{"agents":{"bot":{"actsFor":["a"],"brokerFor":[],"owner":"a","services":["s"]}},
    "people":{"a":{"blocked":false,"displayName":"A","roles":["r"],"scopes":["org:admin"]}},
    "roles":{"r":{"scopes":["x:*"]}},"scenarios":{"c":{"scopes":["x:y"]}},
    "services":{"s":{"actions":{"do":{"aliases":["go"],"approvers":2,"free":false,
    "maxTtlSeconds":60,"routes":[{"method":"GET","path":"/a/{b}","resource":"/{b}"}],
    "scenario":"c","scope":"x:y"}},"dataClass":"internal","enforcedBy":"proxy","kind":"tool",
    "protocol":"http","upstream":{"command":[],"secret":{"env":"K","header":"Authorization",
    "prefix":"Bearer "},"url":"https://s.example"}}},"version":1}"""
    org = build(load(stored))
    assert org.people["a"].scopes == {ADMIN, "x:*"}
    route = Route("GET", "/a/{b}", "/{b}")
    assert org.action("s", "go") == Action("do", "x:y", Scenario("c", ("x:y",)), 2, 60, (route,))
    assert org.services["s"].upstream == Upstream("https://s.example", secret=Secret(env="K"))


def test_a_stored_file_is_not_held_to_the_checks_on_typing():
    assert "A  b" in load('{"version":1,"people":{"A  b":{"scopes":["*"]}}}').people


def test_a_difference_says_what_changed_in_words():
    new = edited(
        ('"deployments:*", logs:read', '"deployments:*", runbooks:read'),
        ("sponsor2@", "sponsor3@"),
        ("approvers: 2", "approvers: 1"),
        ("/logs/{name}", "/logs/{name...}"),
        ("blocked: true", "blocked: false"),
    )
    assert [
        (c.op, c.section, c.name.partition("@")[0], *c.details) for c in difference(SAMPLE, new)
    ] == [
        ("change", "people", "ethan.park", "scopes: - logs:read", "scopes: + runbooks:read"),
        ("change", "people", "outsider", "blocked: - true"),
        ("remove", "people", "sponsor2", "roles: - sponsor"),
        ("add", "people", "sponsor3", "roles: + sponsor"),
        ("change", "services", "deployments-api", "actions.deployment:delete.approvers: 2 -> 1"),
        (
            "change",
            "services",
            "logs-api",
            "actions.logs:read.routes: - GET /logs/{name}",
            "actions.logs:read.routes: + GET /logs/{name...}",
        ),
    ]


def test_the_first_file_adds_everything():
    assert difference(None, bootstrap()) == [
        Change("add", "people", "admin", ("scopes: + org:admin",))
    ]


def test_the_published_schema_is_current():
    assert json.loads((DOCS / "organisation.schema.json").read_text()) == json_schema()


def test_the_sample_fits_the_schema_and_a_misspelt_key_does_not():
    validator = jsonschema.Draft202012Validator(json_schema())
    validator.validate(yaml.safe_load(sample.organisation()))
    assert not validator.is_valid(yaml.safe_load(sample.organisation().replace(b"actsFor", b"x")))


def test_the_reference_names_every_key_and_its_example_is_valid():
    page = (DOCS / "organisation.md").read_text(encoding="utf-8")
    schema = json_schema()
    keys = {key for entry in (schema, *schema["$defs"].values()) for key in entry["properties"]}
    assert {key for key in keys if f"`{key}`" not in page} == set()
    example = re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1]
    assert build(parse(example.encode())).action("deploy-api", "deployment:restart")
