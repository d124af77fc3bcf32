"""Each way to tamper with the ledger is caught and placed, by the server and in an export."""

import json
import random

import pytest

from protem.credentials.dids import did_document
from protem.credentials.keys import SigningKey
from protem.credentials.ledger import verify_exports
from protem.domain.errors import Invalid, ProtemError
from protem.domain.record import hash_of
from tests.audit.site import decision, fault

on_one_database = pytest.mark.parametrize("site", ["sqlite"], indirect=True)


async def test_a_changed_removed_or_reordered_record_is_named(site):
    await site.fill_to(1200)
    sound = await site.verify()
    assert (sound.ok, sound.broken_at_seq, sound.verified_through_seq) == (True, None, 1200)

    # Each fault is earlier than the one before, so it is the first that verification meets.
    await site.replace(1100, '"allow":true', '"allow":false')
    assert fault(await site.verify()) == ("changed", 1100)

    await site.replace(1000, '"allow":true', '"allow":false', rehash=True)
    assert fault(await site.verify()) == ("unlinked", 1000)

    await site.sql("DELETE FROM ledger WHERE seq = 513")
    assert fault(await site.verify()) == ("missing", 513)

    for old, new in ((400, -1), (401, 400), (-1, 401)):
        await site.sql("UPDATE ledger SET seq = :new WHERE seq = :old", old=old, new=new)
    assert fault(await site.verify()) == ("reordered", 400)

    await site.replace(300, '"}', '"} ')
    assert fault(await site.verify()) == ("changed", 300)

    await site.replace(200, '"at":"2', '"at":"1', rehash=True)
    assert fault(await site.verify()) == ("backdated", 200)

    await site.replace(100, '{"v"', 'oops\n{"v"', rehash=True)
    assert fault(await site.verify()) == ("damaged", 100)

    await site.sql("DELETE FROM ledger WHERE seq <= 5")
    assert fault(await site.verify()) == ("missing", 1)


async def test_the_head_must_agree_with_the_last_record(site):
    await site.fill_to(100)
    await site.replace(100, '"allow":true', '"allow":false', rehash=True)
    assert fault(await site.verify()) == ("rewritten", 100)

    await site.sql("DELETE FROM ledger WHERE seq > 90")
    assert fault(await site.verify()) == ("cut", 91)

    await site.sql("UPDATE head SET seq = 80, hash = (SELECT hash FROM ledger WHERE seq = 80)")
    assert fault(await site.verify()) == ("past_head", 81)


async def test_a_cut_tail_fails_against_a_saved_checkpoint(site):
    await site.fill_to(100)
    saved = await site.checkpoint()
    await site.fill_to(110)
    assert (await site.verify(saved)).ok

    await site.cut_after(97)
    assert (await site.verify()).ok
    assert fault(await site.verify(saved)) == ("cut", 98)


@pytest.mark.parametrize(("size", "within"), [(500, 1), (5000, 5)])
async def test_a_chain_rewritten_from_the_middle_is_placed_by_a_checkpoint(site, size, within):
    await site.fill_to(size)
    saved = await site.checkpoint()
    await site.cut_after(332)
    await site.append([decision(allow=False)])
    await site.fill_to(size + 10)

    assert (await site.verify()).ok
    found = await site.verify(saved)
    assert found.problem == "rewritten"
    assert 333 - within < found.broken_at_seq <= 333


@on_one_database
async def test_an_export_holds_each_records_stored_bytes(site):
    await site.append([decision(task="a\x00\u2028\u202e\r\n\x85é")])
    rows = await site.sql("SELECT seq, record, hash FROM ledger ORDER BY seq")
    lines = await site.export()
    assert len(lines) == len(rows) + 2
    for line, (seq, record, hash) in zip(lines[1:], rows, strict=False):
        assert record.encode() in line
        assert json.loads(line) == {"seq": seq, "hash": hash, "record": json.loads(record)}
        assert hash == hash_of(record.encode())
    assert (await site.verify_files([line[:-1] + b"\r\n" for line in lines])).ok


@on_one_database
async def test_an_edited_export_is_caught_and_placed(site):
    await site.fill_to(60)
    lines = await site.export()

    async def verdict(edited):
        return fault(await site.verify_files(edited))

    assert await verdict(lines[:40] + lines[41:]) == ("missing", 40)
    assert await verdict([*lines[:40], lines[41], lines[40], *lines[42:]]) == ("missing", 40)
    assert await verdict(lines[:41] + lines[40:]) == ("missing", 41)
    assert await verdict(lines[:-1]) == ("incomplete", 61)
    assert await verdict([*lines[:50], lines[50][:99]]) == ("incomplete", 50)
    assert await verdict(lines[:50] + lines[-1:]) == ("cut", 50)
    assert await verdict([*lines, lines[5]]) == ("past_head", 61)

    chance = random.Random(1)
    for _ in range(300):
        seq = chance.randint(1, 60)
        line = bytearray(lines[seq])
        line[chance.randrange(len(line) - 1)] ^= 1 << chance.randrange(8)
        assert (await verdict([*lines[:seq], bytes(line), *lines[seq + 1 :]]))[1] == seq


@on_one_database
async def test_a_filtered_export_cannot_pass_for_the_whole_ledger(site):
    await site.fill_to(60)
    whole, early = await site.export(), await site.export(until="2100-01-01")
    assert early[1:] == whole[1:]
    assert fault(await site.verify_files(early)) == ("filtered", 1)

    allowed = await site.export(allow=True)
    assert fault(await site.verify_files([whole[0], *allowed[1:]])) == ("missing", 1)
    late = whole[0].replace(b'"firstSeq":1', b'"firstSeq":31')
    assert fault(await site.verify_files([late, *whole[31:]])) == ("bad_seal", 1)


@on_one_database
async def test_only_the_issuers_signature_counts(site):
    lines, saved, ours = await site.export(), await site.checkpoint(), await site.did_document()
    key = SigningKey.generate()
    theirs = did_document(ours["id"], {key.key_id: key.public_jwk})
    assert fault(verify_exports([("export", lines)], theirs)) == ("bad_signature", 1)

    await site.fill_to(60)
    header, _, signature = saved.split(".")
    forged = ".".join((header, (await site.checkpoint()).split(".")[1], signature))
    for checkpoint in (forged, ""):
        with pytest.raises(Invalid, match="checkpoint is refused"):
            await site.verify(checkpoint)
    for parts in ([], [[]], [await site.export("csv")]):
        with pytest.raises(ProtemError, match="export"):
            await site.verify_files(*parts)
