"""Building the ledger's search index behind the commit."""

from protem.operations.context import Context


async def keep_indexing(ctx: Context) -> None:
    pass
