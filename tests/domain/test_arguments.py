import hashlib

import pytest

from protem.domain.arguments import canonical, digest, of_request, parse_canonical
from protem.domain.text import visible


def test_the_digest_is_of_the_canonical_form():
    expected = hashlib.sha256('{"a":[1,"é"],"b":3}'.encode()).hexdigest()
    assert digest({"b": 3.0, "a": [1, "é"]}) == expected


def test_a_json_object_gives_its_members_and_the_query_is_bound_too():
    assert of_request("", b'{ "replicas": 3 }') == {"replicas": 3}
    assert of_request("force=1", b"") == {"$query": "force=1"}
    assert of_request("", b"") == {}


@pytest.mark.parametrize(
    "body", ['{"n":', "[]", '{"n": NaN}', '{"n":1,"n":2}', "null", " ", '{"$query":"force=1"}']
)
def test_any_other_body_is_bound_as_it_is(body):
    assert of_request("", body.encode()) == {"$body": body}


def test_a_body_that_is_not_text_is_bound_in_base64():
    assert of_request("", b"\xff") == {"$bodyBase64": "/w=="}


def test_what_cannot_be_seen_is_spelled_out_and_the_rest_is_kept():
    assert visible("é字 a\u202e\u200b\u00a0\u3164\U000e0041\x1b") == (
        "é字 a⟨U+202E⟩⟨U+200B⟩⟨U+00A0⟩⟨U+3164⟩⟨U+E0041⟩⟨U+001B⟩"
    )


@pytest.mark.parametrize("number", [1e20, -(2.0**53), 2**53 - 1, 0.5])
def test_arguments_that_are_read_back_fit_their_grant(number):
    assert digest(parse_canonical(canonical({"n": number}))) == digest({"n": number})
