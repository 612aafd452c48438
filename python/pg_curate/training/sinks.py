"""Where losses end up: a loss table, or a file that `pg-curate load-losses` reads."""

import os
import socket
import struct
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any, TypeVar
from uuid import UUID

import msgspec
import psycopg
from psycopg import sql

from pg_curate import database, loss_table
from pg_curate.errors import CurateError
from pg_curate.loss_table import COLUMNS, Start, resolve_loss_table
from pg_curate.training.atomic import replacing
from pg_curate.training.recorder import Loss

T = TypeVar("T")

_KEY_TYPES: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "bigint": ("int8", int),
    "integer": ("int4", int),
    "smallint": ("int2", int),
    "text": ("text", str),
    "character varying": ("text", str),
    "uuid": ("uuid", lambda key: UUID(str(key))),
}
# The binary form of an int4range [start, end): its flags, then each bound's length and value.
_RANGE = struct.Struct(">Biiii")
_LOWER_INCLUSIVE = 2
# How long the server may take over one delivery of losses before it is given up on.
_DEADLINE_SECONDS = 60.0
_JSON = msgspec.json.Encoder(enc_hook=lambda scalar: scalar.item())


class LossTable:
    """A table made by curate.create_loss_table. It reconnects after a failure."""

    def __init__(self, dsn: str | None, name: str) -> None:
        self._dsn = dsn
        with database.connect(dsn) as conn:
            self.table = resolve_loss_table(conn, name)
            query = "SELECT pg_catalog.row_security_active(%s::oid)"
            self._copies = not database.one(conn, query, [self.table.oid])[0]
        if self.table.columns["id"] not in _KEY_TYPES:
            raise CurateError(f"{self.table.label} has ids of type {self.table.columns['id']}")
        self._columns = sql.SQL(", ").join(map(sql.Identifier, loss_table.columns_of(self.table)))
        self._conn: database.Connection | None = None

    def _run(self, work: Callable[[database.Connection], T]) -> T:
        """Run `work`, once more if the connection proves lost, as after an idle timeout."""
        if self._conn is not None and not self._conn.closed:
            try:
                return work(self._conn)
            except psycopg.Error:
                if not self._conn.closed:
                    raise
        self._conn = database.connect(self._dsn)
        return work(self._conn)

    def append(self, losses: Sequence[Loss]) -> None:
        def send(conn: database.Connection) -> None:
            with _deadline(conn):
                (self._copy if self._copies else self._insert)(conn, losses)

        self._run(send)

    def _copy(self, conn: database.Connection, losses: Sequence[Loss]) -> None:
        key_type, to_key = _KEY_TYPES[self.table.columns["id"]]
        statement = sql.SQL("COPY {} ({}) FROM STDIN (FORMAT binary)")
        width = len(loss_table.columns_of(self.table))
        with conn.cursor().copy(statement.format(self.table.identifier, self._columns)) as copy:
            # Sent as ready bytes, a range and a UUID cost a fraction of their Python objects.
            types = ["text", "int8", key_type, "bytea", "float8", "int4", "bytea", "bool"]
            copy.set_types(types[:width])
            for run, step, key, span, *rest in losses:
                packed = span and _RANGE.pack(_LOWER_INCLUSIVE, 4, span[0], 4, span[1])
                copy.write_row((run, step, to_key(key), packed, *rest)[:width])

    def _insert(self, conn: database.Connection, losses: Sequence[Loss]) -> None:
        """Do without COPY, which PostgreSQL refuses under row security."""
        records = [_record(loss) for loss in losses]
        for record in records:
            record["span"] = record["span"] and "[{},{})".format(*record["span"])
        query = sql.SQL(
            "INSERT INTO {0} ({1})"
            " SELECT {1} FROM pg_catalog.json_populate_recordset(NULL::{0}, $1)"
        ).format(self.table.identifier, self._columns)
        psycopg.RawCursor(conn).execute(query, [_JSON.encode(records).decode()])

    def next_step(self, run: str) -> int:
        query = sql.SQL("SELECT coalesce(max(step) + 1, 0) FROM {} WHERE run = {}")
        asked = query.format(self.table.identifier, run)
        return int(self._run(lambda conn: database.one(conn, asked))[0])

    def has_step(self, run: str, step: int) -> bool:
        query = sql.SQL("SELECT EXISTS (SELECT FROM {} WHERE run = {} AND step = {})")
        asked = query.format(self.table.identifier, run, step)
        return bool(self._run(lambda conn: database.one(conn, asked))[0])

    def rewind(self, run: str, step: int) -> None:
        query = sql.SQL("DELETE FROM {} WHERE run = {} AND step >= {}")
        self._run(lambda conn: conn.execute(query.format(self.table.identifier, run, step)))

    def starts(self, run: str) -> list[Start]:
        return self._run(lambda conn: loss_table.read_starts(conn, self.table, run))

    def add_start(self, start: Start, unused: int) -> None:
        self._run(lambda conn: loss_table.add_start(conn, self.table, start, unused))

    def close(self) -> None:
        if self._conn is not None:
            self._conn.close()


@contextmanager
def _deadline(conn: database.Connection) -> Iterator[None]:
    """Cut the connection if the work takes too long. A backend that hangs heeds no cancel."""
    with socket.socket(fileno=socket.dup(conn.fileno())) as link:
        late = threading.Event()

        def cut() -> None:
            late.set()
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(_DEADLINE_SECONDS, cut)
        # Python 3.12 starts no thread once it has begun to exit.
        with suppress(RuntimeError):
            timer.start()
        try:
            yield
        except psycopg.Error as error:
            if late.is_set():
                raise TimeoutError(f"no answer in {_DEADLINE_SECONDS:g} seconds") from error
            raise
        finally:
            timer.cancel()


class LossFile:
    """A JSONL or Parquet file, which is added to if it exists.

    Parquet can be neither appended to nor read after a kill, so until `close` its losses are in a
    JSONL journal beside it.
    """

    def __init__(self, path: Path) -> None:
        if path.suffix not in (".jsonl", ".parquet"):
            raise CurateError(f"the name of a loss file must end in .jsonl or .parquet: {path}")
        self.path = path
        self._journal = path if path.suffix == ".jsonl" else path.with_name(f"{path.name}.jsonl")
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not self._journal.exists():
            self._rewrite(_read_parquet(path))
        with self._journal.open("a+b") as file:
            # Never write to a corpus that was named by mistake.
            file.seek(0)
            if not (first := file.readline()).startswith(b'{"run"'[: len(first)]):
                raise CurateError(f"{path} exists, and is not a file of losses")
            _drop_torn_line(file)

    def _records(self) -> Iterator[dict[str, Any]]:
        with self._journal.open("rb") as file:
            yield from map(msgspec.json.decode, file)

    def _rewrite(self, records: Iterable[dict[str, Any]]) -> None:
        with replacing(self._journal) as file:
            file.writelines(map(_line, records))

    def append(self, losses: Sequence[Loss]) -> None:
        with self._journal.open("ab") as file:
            file.writelines(_line(_record(loss)) for loss in losses)
            file.flush()
            os.fsync(file.fileno())

    def next_step(self, run: str) -> int:
        return max((r["step"] + 1 for r in self._records() if r["run"] == run), default=0)

    def has_step(self, run: str, step: int) -> bool:
        return any(r["run"] == run and r["step"] == step for r in self._records())

    def rewind(self, run: str, step: int) -> None:
        self._rewrite(r for r in self._records() if r["run"] != run or r["step"] < step)

    def starts(self, run: str) -> list[Start]:
        return [start for start in loss_table.read_starts_beside(self.path) if start.run == run]

    def add_start(self, start: Start, unused: int) -> None:
        starts = loss_table.read_starts_beside(self.path)
        starts = [each for each in starts if each.run != start.run or each.first_step < unused]
        latest = {(each.run, each.first_step): each for each in [*starts, start]}
        with replacing(loss_table.starts_path(self.path)) as file:
            file.writelines(_line(latest[key]) for key in sorted(latest))

    def close(self) -> None:
        if self._journal != self.path and self._journal.exists():
            with replacing(self.path) as file:
                _write_parquet(self._records(), file)
            self._journal.unlink()


def _record(loss: Loss) -> dict[str, Any]:
    *values, text_hash, correct = loss
    return dict(zip(COLUMNS, [*values, text_hash and UUID(bytes=text_hash), correct], strict=True))


def _line(record: object) -> bytes:
    return _JSON.encode(record) + b"\n"


def _drop_torn_line(file: IO[bytes]) -> None:
    """Cut off what a kill left of a last line."""
    end = file.seek(0, os.SEEK_END)
    while end > 0 and os.pread(file.fileno(), 1, end - 1) != b"\n":
        end -= 1
    file.truncate(end)


def _read_parquet(path: Path) -> Iterator[dict[str, Any]]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        if tuple(file.schema_arrow.names) not in (COLUMNS, COLUMNS[:-1]):
            raise CurateError(f"{path} exists, and is not a file of losses")
        for batch in file.iter_batches():
            yield from batch.to_pylist()


def _write_parquet(records: Iterator[dict[str, Any]], file: IO[bytes]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    chunk = list(islice(records, 100_000))
    key = pa.string() if chunk and isinstance(chunk[0]["id"], str) else pa.int64()
    types = (
        pa.string(),
        pa.int64(),
        key,
        pa.list_(pa.int32()),
        pa.float64(),
        pa.int32(),
        pa.string(),
        pa.bool_(),
    )
    schema = pa.schema(zip(COLUMNS, types, strict=True))
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        while chunk:
            writer.write_table(pa.Table.from_pylist(chunk, schema))
            chunk = list(islice(records, 100_000))
