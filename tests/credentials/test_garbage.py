"""Whatever arrives, verification raises `CredentialError` and nothing else."""

import copy
from contextlib import suppress

from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from joserfc.util import urlsafe_b64encode

from protem.credentials.credential import verify_credential, verify_offline
from protem.credentials.dids import public_jwk_of
from protem.credentials.errors import CredentialError
from protem.credentials.issuer import verify_signed
from tests.credentials import samples as s

PROOF = s.proof_for()
TEXT = st.text(st.characters(exclude_categories=())) | st.sampled_from(
    ["\ud800", "alg", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "9" * 5_000]
)
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)
fuzz = settings(deadline=None, suppress_health_check=list(HealthCheck))


def places(value):
    """Each (container, key) within a JSON value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@st.composite
def damaged(draw, original):
    """`original` with one member, at any depth, removed or replaced."""
    value = copy.deepcopy(original)
    container, key = draw(st.sampled_from(list(places(value))))
    if draw(st.booleans()):
        container[key] = draw(JSON)
    else:
        del container[key]
    return value


def assert_refused_everywhere(garbage):
    assert s.refusal(verify_signed, garbage, "example+jwt", s.DOCUMENT)
    assert s.refusal(verify_credential, garbage, s.DOCUMENT, s.NOW)
    assert s.refusal(verify_credential, s.CREDENTIAL, garbage, s.NOW)
    assert s.refusal(verify_offline, s.CREDENTIAL, s.DOCUMENT, garbage, s.NOW)
    assert s.refusal(s.present, s.CREDENTIAL, garbage or "")
    assert s.refusal(public_jwk_of, garbage)


@fuzz
@given(JSON | st.binary() | st.lists(JSON.map(s.segment), min_size=3, max_size=3).map(".".join))
def test_garbage_is_refused(garbage):
    assert_refused_everywhere(garbage)


def test_deep_nesting_is_refused():
    assert_refused_everywhere(urlsafe_b64encode(b"[" * 3_000).decode() + ".e30.AA")


@fuzz
@given(st.sampled_from(["alg", "typ", "kid", "crit", "b64"]), JSON)
def test_any_changed_header_is_refused(name, value):
    assert_refused_everywhere(s.with_header(s.CREDENTIAL, **{name: value}))


@fuzz
@given(st.integers(0, len(s.CREDENTIAL) - 1), st.characters(max_codepoint=255))
def test_any_changed_character_is_refused(at, character):
    assume(s.CREDENTIAL[at] != character)
    assert_refused_everywhere(s.CREDENTIAL[:at] + character + s.CREDENTIAL[at + 1 :])


@fuzz
@given(damaged(s.DOCUMENT))
def test_a_damaged_document_is_refused_or_gives_the_true_terms(document):
    with suppress(CredentialError):
        assert verify_credential(s.CREDENTIAL, document, s.NOW).capability == s.CAPABILITY


@fuzz
@given(damaged(s.payload_of(s.CREDENTIAL)), damaged(s.payload_of(s.status_list(s.INDEX))))
def test_damaged_claims_under_a_good_signature_never_hide_a_revoke(claims, list_claims):
    revoked = s.ISSUER.sign(list_claims, "vc+jwt")
    assert s.refusal(verify_offline, s.CREDENTIAL, s.DOCUMENT, revoked, s.NOW)
    with suppress(CredentialError):
        verified = verify_credential(s.ISSUER.sign(claims, "vc+jwt"), s.DOCUMENT, s.NOW)
        assert verified.issuer == s.ISSUER.did


@fuzz
@given(damaged(s.payload_of(PROOF)))
def test_a_holder_can_vary_nothing_in_its_proof_but_the_ticket_source(claims):
    header = s.header_of(PROOF)
    with suppress(CredentialError):
        result = s.present(proof=s.AGENT.sign(claims, typ=header["typ"], kid=header["kid"]))
        expected = s.payload_of(PROOF)
        expected["execState"]["ticketSource"] = result.state.ticket_source
        assert claims == expected
