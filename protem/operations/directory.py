"""The organisation, kept in memory for as long as the ledger's head says that it is current."""

from dataclasses import replace

from protem.domain import orgfile
from protem.domain.organisation import Organisation
from protem.store import organisation
from protem.store.database import Reader


class Directory:
    def __init__(self) -> None:
        self._current = (-1, Organisation())
        self._file: tuple[int | None, Organisation] = (None, Organisation())

    async def at(self, db: Reader, org_version: int) -> Organisation:
        version, org = self._current
        if version == org_version:
            return org
        seq = await organisation.newest(db)
        loaded, org = self._file
        if seq is not None and seq != loaded:
            org = orgfile.build(orgfile.load(await organisation.document(db, seq)))
            self._file = (seq, org)
        org = replace(org, suspended=await organisation.suspended(db))
        self._current = (org_version, org)
        return org
