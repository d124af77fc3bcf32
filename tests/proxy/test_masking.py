"""Masking a secret in a stream, wherever its pieces happen to end."""

import pytest

from protem.proxy.masking import Mask

SECRET = "abab/ab+secret"


async def relayed(*pieces):
    async def stream():
        for piece in pieces:
            yield piece

    return [piece async for piece in Mask(SECRET).stream(stream())]


@pytest.mark.parametrize("form", [SECRET, "abab%2Fab%2Bsecret", "abab\\/ab+secret"])
async def test_a_secret_is_masked_wherever_it_is_split(form):
    body = f"ab{form}{form} abab".encode()
    for first in range(len(body)):
        for second in range(first, len(body)):
            pieces = await relayed(body[:first], body[first:second], body[second:])
            assert b"".join(pieces) == b"ab" + b"**" * len(form) + b" abab"


async def test_pieces_that_cannot_begin_the_secret_do_not_wait():
    pieces = [b"a token", b"data: abab\n\n", b"more"]
    assert await relayed(*pieces) == pieces


async def test_a_right_guess_waits_no_longer_than_a_wrong_one():
    right, wrong = await relayed(b"> abab/ab+s", b"."), await relayed(b"> abab/ab+x", b".")
    assert [len(piece) for piece in right] == [len(piece) for piece in wrong]
