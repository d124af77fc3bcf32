import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protem import sample
from protem.domain.errors import Forbidden
from protem.domain.organisation import Action, Route, Scenario, Service
from protem.domain.orgfile import build, parse
from protem.domain.routes import RouteTree, resolve

SERVICES = build(parse(sample.organisation())).services


def service_with(path, resource):
    action = Action("read", "s", Scenario("x", ("s",)), routes=(Route("GET", path, resource),))
    return Service("files", {"read": action})


@pytest.mark.parametrize(
    ("service", "method", "path", "action", "resource"),
    [
        ("runbooks-api", "GET", "/runbooks/db", "runbook:read", "/runbooks/db"),
        ("runbooks-api", "GET", "/%72unbooks/caf%C3%A9", "runbook:read", "/runbooks/café"),
        ("deployments-api", "DELETE", "/deployments/a", "deployment:delete", "/deployments/a"),
        ("scale_deployment", "POST", "/deployments/a/scale", "deployment:scale", "/deployments/a"),
    ],
)
def test_a_request_gives_its_action_and_resource(service, method, path, action, resource):
    routed = resolve(SERVICES[service], method, path)
    assert (routed.action.name, routed.resource) == (action, f"{service}:{resource}")


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("get", "/runbooks/db"),
        ("HEAD", "/runbooks/db"),
        ("GET", "/runbooks"),
        ("GET", "/runbooks/db/keys"),
        ("GET", "/Runbooks/db"),
    ],
)
def test_an_unmapped_request_is_refused(method, path):
    with pytest.raises(Forbidden) as refused:
        resolve(SERVICES["runbooks-api"], method, path)
    assert refused.value.code == "unknown_action"


@pytest.mark.parametrize("name", ["..", "%2e%2e", "a%2Fb", "%252e", "a;b", "", "a/", "%ff"])
def test_an_ambiguous_path_is_refused(name):
    with pytest.raises(Forbidden) as refused:
        resolve(SERVICES["runbooks-api"], "GET", f"/runbooks/{name}")
    assert refused.value.code == "invalid_resource"


def test_a_rest_placeholder_takes_one_or_more_segments():
    service = service_with("/v1/{bucket}/o/{key...}", "/{bucket}/{key...}")
    routed = resolve(service, "GET", "/v1/logs/o/2024/a%20b")
    assert (routed.resource, routed.path) == ("files:/logs/2024/a b", "/v1/logs/o/2024/a b")
    with pytest.raises(Forbidden):
        resolve(service, "GET", "/v1/logs/o")


def test_a_segment_that_looks_like_a_placeholder_stays_text():
    service = service_with("/{a}/{b}", "/{b}/{a}")
    assert resolve(service, "GET", "/%7Bb%7D/x").resource == "files:/x/{b}"


def test_a_replaced_service_is_resolved_by_its_own_routes():
    for number in range(50):
        assert resolve(service_with("/a", f"/{number}"), "GET", "/a").resource == f"files:/{number}"


PATHS = ["/" + "/".join(p) for n in range(1, 5) for p in itertools.product("abc", repeat=n)]
templates = st.builds(
    lambda first, last: "/" + "/".join([*first, last]),
    st.lists(st.sampled_from(["a", "b", "{x}"]), max_size=2),
    st.sampled_from(["a", "b", "{x}", "{x...}"]),
)


def fitting(template):
    pattern = template.replace("{x...}", ".+").replace("{x}", "[^/]+")
    return {path for path in PATHS if re.fullmatch(pattern, path)}


@given(st.lists(templates, max_size=6))
def test_the_tree_agrees_with_trying_every_path(candidates):
    tree, expected = RouteTree(), {}
    for template in candidates:
        paths = fitting(template)
        overlaps = not paths.isdisjoint(expected)
        assert (tree.overlapping("GET", template) is not None) == overlaps
        if not overlaps:
            tree.add("GET", template, template)
            expected |= dict.fromkeys(paths, template)
    for path in PATHS:
        assert tree.match("GET", path[1:].split("/")) == expected.get(path)
