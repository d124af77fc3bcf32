import pytest
from hypothesis import given
from hypothesis import strategies as st

from protem.domain.errors import Forbidden
from protem.domain.resources import covers, encode_path, normalise


@pytest.mark.parametrize(
    "path",
    [
        *("", "/", "a", "/a/", "//a", "/a//b", "/./a", "/a/..", "/a/%2e%2E/b", "/a/.%2e"),
        *("/a\\b", "/a%5Cb", "/a;b", "/a%3bb", "/a\nb", "/a\n", "/a%00", "/a%7f", "/a%C2%85"),
        *("/a%2fb", "/a%2Fb", "/a%25", "/a%252e", "/a%", "/a%2", "/a%zz"),
        *("/%ff", "/%c0%ae", "/%ed%a0%80", "/\ud800"),
    ],
    ids=ascii,
)
def test_a_path_that_servers_read_differently_is_invalid(path):
    with pytest.raises(Forbidden) as refused:
        normalise(f"svc:{path}", "svc")
    assert refused.value.code == "invalid_resource"


@pytest.mark.parametrize("path", ["/a", "/...", "/.a/b.", "/a b", "/a+b", "/a:b", "/é", "/A"])
def test_an_ordinary_path_is_kept_as_it_is(path):
    assert normalise(f"svc:{path}", "svc") == f"svc:{path}"


@given(st.text("/.%2eEfF5ab*é \\", max_size=12))
def test_what_is_accepted_stays_the_same_when_encoded_or_decoded_again(path):
    try:
        resource = normalise(f"svc:/{path}", "svc")
    except Forbidden:
        return
    assert normalise(resource, "svc") == normalise(encode_path(resource), "svc") == resource


@pytest.mark.parametrize(
    ("pattern", "resource", "covered"),
    [
        ("s:/a/*", "s:/a/b", True),
        ("s:/a/*", "s:/a/b/c", True),
        ("s:/a/*", "s:/a", False),
        ("s:/a/*", "s:/ab/c", False),
        ("s:/a*", "s:/ab", False),
        ("s:/*/b", "s:/a/b", False),
        ("s:/a", "s:/a/b", False),
        ("s:/a/b", "s:/a/*", False),
    ],
)
def test_only_a_final_star_covers_and_only_whole_segments(pattern, resource, covered):
    assert covers(pattern, resource) is covered
