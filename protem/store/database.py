"""What the rest of Protem needs of a database, and queries that run on either kind."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from sqlalchemy import ARRAY, BigInteger, Dialect, Table, bindparam
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql import ClauseElement, ColumnElement
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from protem.domain.errors import Unavailable

Row = Sequence[Any]

# How long a caller waits for the database before it is told 503.
PATIENCE_SECONDS = 5.0


def unavailable() -> Unavailable:
    return Unavailable("store_unavailable", "Protem cannot use its database. Try again shortly.")


class Query:
    """A SQLAlchemy Core statement, compiled once and then run on the bare driver."""

    __slots__ = ("_compiled", "_statement")

    def __init__(self, statement: ClauseElement) -> None:
        self._statement = statement
        self._compiled: dict[str, tuple[str, list[str], dict[str, Any]]] = {}

    def bind(self, dialect: Dialect, params: Mapping[str, Any]) -> tuple[str, list[Any]]:
        if dialect.name not in self._compiled:
            compiled = self._statement.compile(dialect=dialect)
            assert isinstance(compiled, SQLCompiler)
            fixed = {name: p.value for p, name in compiled.bind_names.items() if not p.required}
            self._compiled[dialect.name] = (str(compiled), list(compiled.positiontup or ()), fixed)
        sql, names, fixed = self._compiled[dialect.name]
        return sql, [fixed[name] if name in fixed else params[name] for name in names]


class Reader(Protocol):
    async def fetch(self, query: Query, /, **params: Any) -> Sequence[Row]: ...


class Writer(Reader, Protocol):
    """A connection inside a transaction."""

    async def insert(self, table: Table, rows: Sequence[Row]) -> None:
        """Insert many rows at once, each with the table's columns in order."""

    async def ring(self) -> None:
        """Wake every process that listens, once this transaction has committed."""


class Database(Reader, Protocol):
    """`fetch` reads what has been committed. Any failure is raised as `Unavailable`."""

    def write(self) -> AbstractAsyncContextManager[Writer]:
        """A transaction that is on disk when the block ends without an error."""

    def listen(self, wake: Callable[[], None]) -> AbstractAsyncContextManager[None]:
        """Call `wake` whenever a transaction that rang has committed, in any process."""

    async def close(self) -> None: ...


class _OneOf(FunctionElement[bool]):
    inherit_cache = True


def one_of(column: ColumnElement[Any], values: str | Sequence[Any]) -> ColumnElement[bool]:
    """`column IN (...)` with the same SQL for any number of values, or a parameter's name."""
    array = ARRAY(column.type)
    given = (
        bindparam(values, type_=array)
        if isinstance(values, str)
        else bindparam(None, list(values), type_=array)
    )
    return _OneOf(column, given)


@compiles(_OneOf, "sqlite")
def _one_of_sqlite(element: _OneOf, compiler: SQLCompiler, **kw: Any) -> str:
    column, values = (compiler.process(clause, **kw) for clause in element.clauses)
    return f"{column} IN (SELECT value FROM json_each({values}))"


@compiles(_OneOf, "postgresql")
def _one_of_postgresql(element: _OneOf, compiler: SQLCompiler, **kw: Any) -> str:
    column, values = (compiler.process(clause, **kw) for clause in element.clauses)
    return f"{column} = ANY({values})"


class Clock(FunctionElement[int]):
    """The database's time in milliseconds, so that all replicas go by one clock."""

    type = BigInteger()
    inherit_cache = True


@compiles(Clock, "sqlite")
def _clock_sqlite(element: Clock, compiler: SQLCompiler, **kw: Any) -> str:
    return "CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER)"


@compiles(Clock, "postgresql")
def _clock_postgresql(element: Clock, compiler: SQLCompiler, **kw: Any) -> str:
    return "floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint"
