"""Old records move to sealed files, and the whole still verifies."""

import json

import pytest

from protem.credentials.evidence import verify_evidence
from protem.domain import blocks
from protem.domain.errors import Conflict, Invalid
from protem.domain.messages.audit import ArchiveRequest, AuditFilter
from protem.domain.messages.delegations import Revocation
from protem.domain.text import to_datetime
from protem.operations import archiving, audit, evidence, indexing, revocation
from tests.audit.site import fault
from tests.support.cast import TRIAGE


async def archive(site, path, progress=lambda *_: None, **wanted):
    await archiving.archive(site.ctx, path, ArchiveRequest(**wanted), progress)
    return path.read_bytes().splitlines(keepends=True)


async def oldest(site):
    return (await site.sql("SELECT min(seq) FROM ledger"))[0][0]


async def test_segments_and_the_live_ledger_verify_as_one_chain(site, tmp_path):
    await site.fill_to(100)
    old = await site.checkpoint()
    await site.fill_to(blocks.SIZE + 100)
    await indexing.catch_up(site.ctx.store)
    await site.let_pass(60)
    cutoff = to_datetime((await site.ctx.view()).now)
    await site.fill_to(blocks.SIZE + 200)
    recent = await site.checkpoint()

    first = await archive(site, tmp_path / "1.jsonl", through=700)
    assert await site.places(task="INC-700") == []
    assert await site.places(task="INC-701") == [701]
    second = await archive(site, tmp_path / "2.jsonl", before=cutoff)
    end = blocks.SIZE + 100
    assert await oldest(site) == end + 1
    assert await site.sql("SELECT * FROM ledger_terms") == []

    page = await site.search(event="archived")
    assert page.archived_through_seq == end
    assert [r.detail["lastSeq"] for r in page.items] == [end, 700]
    live = await site.verify(recent)
    assert (live.ok, live.archived_through_seq) == (True, end)
    with pytest.raises(Invalid, match="archived segments"):
        await site.verify(old)

    rest = await site.export()
    whole = await site.verify_files(first, second, rest, checkpoint=old)
    assert (whole.ok, whole.archived_through_seq) == (True, None)
    assert whole.verified_through_seq == blocks.SIZE + 202
    assert (await site.verify_files(second)).ok
    assert fault(await site.verify_files(first, rest, checkpoint=old)) == ("missing", 701)
    first[60] = first[60].replace(b"INC-60", b"INC-61")
    assert fault(await site.verify_files(first, second, rest, checkpoint=old)) == ("changed", 60)


async def test_deleted_rows_under_a_faked_archive_do_not_verify(site, tmp_path):
    await site.fill_to(50)
    checkpoint = await site.checkpoint()
    await site.fill_to(100)
    await archive(site, tmp_path / "real.jsonl", through=30)
    [(real_seal,)] = await site.sql("SELECT seal FROM ledger_archives")
    [(hash,)] = await site.sql("SELECT hash FROM ledger WHERE seq = 50")

    await site.sql("DELETE FROM ledger WHERE seq <= 50")
    assert fault(await site.verify()) == ("missing", 31)
    await site.sql("INSERT INTO ledger_archives VALUES (50, 31, :hash, '')", hash=hash)
    for seal in ("", "a.b.c", real_seal, checkpoint):
        await site.sql("UPDATE ledger_archives SET seal = :seal WHERE last_seq = 50", seal=seal)
        assert (await site.verify()).problem == "bad_seal"


async def test_an_open_delegation_keeps_its_records(site, tmp_path):
    d = await site.request()
    await site.fill_to(100)
    await archive(site, tmp_path / "1.jsonl", through=100)
    assert await oldest(site) == d.ordinal
    with pytest.raises(Conflict, match="still open"):
        await archive(site, tmp_path / "2.jsonl", through=100)

    agent = await site.caller(TRIAGE)
    await revocation.revoke(site.ctx, agent, Revocation(id=d.id))
    await archive(site, tmp_path / "2.jsonl", through=100)
    file = await evidence.evidence(site.ctx, agent, d.id)
    told = verify_evidence(file, await site.did_document())
    assert told.limits.archived_through_seq == 100
    assert [record.event for record in told.history] == ["revoked"]


async def test_nothing_is_deleted_unless_the_file_on_disk_verifies(site, tmp_path):
    await site.fill_to(3000)
    path = tmp_path / "segment.jsonl"

    def spoil(doing, done, total):
        if doing == "Writing" and done > 2000:
            with path.open("r+b") as file:
                file.seek(200_000)
                file.write(b"#")

    with pytest.raises(Conflict, match="Nothing was archived"):
        await archive(site, path, spoil, through=2900)
    assert not path.exists()

    path.write_text("an earlier segment")
    for unusable in (path, tmp_path / "no such folder" / "segment.jsonl"):
        with pytest.raises(Invalid, match="Nothing was archived"):
            await archive(site, unusable, through=2900)
    assert path.read_text() == "an earlier segment"

    await site.replace(40, '"allow":true', '"allow":false')
    with pytest.raises(Conflict, match="Record 40 was changed"):
        await archive(site, tmp_path / "other.jsonl", through=2900)
    assert await oldest(site) == 1
    assert await site.sql("SELECT * FROM ledger_archives") == []


async def test_an_archive_that_was_cut_short_verifies_and_is_finished_later(site, tmp_path):
    await site.fill_to(2000)

    def die(doing, done, total):
        if doing == "Removing":
            raise InterruptedError

    with pytest.raises(InterruptedError):
        await archive(site, tmp_path / "1.jsonl", die, through=1500)
    assert await oldest(site) < 1500
    assert (await site.verify()).archived_through_seq == 1500
    assert json.loads((tmp_path / "1.jsonl").read_bytes().splitlines()[-1])["records"] == 1500

    with pytest.raises(Conflict):
        await archive(site, tmp_path / "2.jsonl", through=1500)
    assert await oldest(site) == 1501
    assert (await site.verify()).ok


async def test_an_export_that_an_archive_overtakes_does_not_end_as_if_whole(site, tmp_path):
    await site.fill_to(2000)
    running = await audit.export(site.ctx, await site.caller(), AuditFilter(), "csv")
    await anext(running.chunks)
    await archive(site, tmp_path / "1.jsonl", through=1500)
    with pytest.raises(Conflict, match="archived just now"):
        await anext(running.chunks)
