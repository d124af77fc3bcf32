from protem.credentials.nonces import NONCE_LIFETIME, mint_nonce, nonce_key, verify_nonce
from tests.credentials.samples import GATE_KEY, NOW, refusal

NONCE = mint_nonce(GATE_KEY, NOW)
END = NOW + NONCE_LIFETIME


def test_nonces_minted_in_one_millisecond_differ():
    assert len({mint_nonce(GATE_KEY, NOW) for _ in range(1_000)}) == 1_000


def test_a_nonce_lasts_its_lifetime_and_no_longer():
    assert verify_nonce(NONCE, GATE_KEY, END - 1) == END
    assert refusal(verify_nonce, NONCE, GATE_KEY, END) == "nonce_expired"


def test_a_gate_whose_clock_is_far_ahead_cannot_stretch_a_nonce():
    assert verify_nonce(NONCE, GATE_KEY, NOW - 5_000) == END
    assert refusal(verify_nonce, NONCE, GATE_KEY, NOW - 5_001) == "nonce_from_future"


def test_another_services_nonce_is_refused():
    assert refusal(verify_nonce, NONCE, nonce_key("another token"), NOW) == "invalid_nonce"


def test_a_spent_nonce_has_no_second_spelling():
    changed = [f"{NONCE[:i]}{int(NONCE[i] != '1')}{NONCE[i + 1 :]}" for i in range(len(NONCE))]
    respelt = [NONCE + "\n", "v" + NONCE[1:].upper(), NONCE.replace("v1.", "v1.0")]
    for nonce in changed + respelt:
        assert refusal(verify_nonce, nonce, GATE_KEY, NOW) == "invalid_nonce"
