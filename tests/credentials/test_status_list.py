import gzip
import tracemalloc

import pytest
from joserfc.util import urlsafe_b64decode, urlsafe_b64encode

from protem.credentials.status_list import LIST_SIZE, StatusBits, verify_status_list
from tests.credentials import samples as s


def encoded(content):
    return "u" + urlsafe_b64encode(content).decode()


def test_index_zero_is_the_leftmost_bit():
    subject = s.payload_of(s.status_list(0, LIST_SIZE - 1))["credentialSubject"]
    content = gzip.decompress(urlsafe_b64decode(subject["encodedList"][1:].encode()))
    assert content == b"\x80" + bytes(LIST_SIZE // 8 - 2) + b"\x01"


def test_a_list_that_does_not_compress_still_verifies():
    chosen = {index for index in range(LIST_SIZE) if pow(7, index, 1_000_003) % 2}
    bits = verify_status_list(s.status_list(*chosen), s.DOCUMENT).bits
    assert {index for index in range(LIST_SIZE) if bits.get(index)} == chosen


@pytest.mark.parametrize("index", [-1, LIST_SIZE])
def test_an_index_outside_the_list_never_wraps_around(index):
    with pytest.raises(IndexError):
        StatusBits().set(index)


def test_a_gzip_bomb_is_refused_without_being_unpacked():
    bomb = encoded(gzip.compress(bytes(40 * 2**20)))
    tracemalloc.start()
    try:
        assert s.refusal(StatusBits.decode, bomb) == "malformed_status_list"
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10 * 2**20


def test_a_damaged_list_is_refused():
    whole = gzip.compress(bytes(LIST_SIZE // 8))
    damaged = gzip.compress(bytes(10)), whole[:-1], whole[:-8] + bytes(8), whole + whole, b"plain"
    for text in (*map(encoded, damaged), "z" + encoded(whole)[1:], "u!", ""):
        assert s.refusal(StatusBits.decode, text) == "malformed_status_list"
