"""Another process on the same store. It runs each command that it reads, and says how it went."""

import asyncio
import os
import resource
import signal
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from protem.domain.errors import Unavailable
from protem.domain.record import Record
from protem.store import ledger
from protem.store.opening import migrate, open_database


async def append(store, task, times=1):
    for _ in range(times):
        async with ledger.transaction(store) as tx:
            tx.append(Record(event="decision", task=task))


@asynccontextmanager
async def peer(url):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", __name__, url, stdin=pipe, stdout=pipe, cwd=Path(__file__).parents[2]
    )

    async def hear():
        return (await process.stdout.readline()).decode().strip()

    def ask(command):
        process.stdin.write(f"{command}\n".encode())
        return hear()

    process.ask, process.hear = ask, hear
    try:
        assert await hear() == "ready"
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def _obey(store, command, argument="1"):
    if command == "append":
        await append(store, "peer", int(argument))
    elif command == "ring":
        async with store.write() as db:
            await db.ring()
    elif command == "limit":
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(argument), resource.RLIM_INFINITY))
    elif command == "freeze":
        async with ledger.transaction(store) as tx:
            tx.append(Record(event="decision", task="frozen"))
            if argument == "mid-statement":
                await tx.db.raw.prepare("SELECT 1")
            print("holding", flush=True)
            os.kill(os.getpid(), signal.SIGSTOP)


async def _main(url):
    store = None
    print("ready", flush=True)
    while words := (await asyncio.to_thread(sys.stdin.readline)).split():
        try:
            if words == ["migrate"]:
                await migrate(url)
            store = store or await open_database(url)
            await _obey(store, *words)
            print("done", flush=True)
        except Unavailable:
            print("unavailable", flush=True)


if __name__ == "__main__":
    asyncio.run(_main(sys.argv[1]))
