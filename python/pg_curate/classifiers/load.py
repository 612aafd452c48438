"""Storing a model in a table, in one transaction."""

import hashlib
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from psycopg import sql

from pg_curate import database
from pg_curate.classifiers.fasttext_file import Model, ModelError
from pg_curate.classifiers.stored_form import MAGIC, StoredForm
from pg_curate.console import counted, progress, waiting
from pg_curate.database import Connection, Relation, one
from pg_curate.errors import CurateError
from pg_curate.files.remote import is_remote
from pg_curate.files.stores import open_store
from pg_curate.loading.copy import copy_rows

_CHUNK_SIZE = 1 << 20


def load_classifier(dsn: str | None, name: str, path: str, replace: bool) -> str:
    """Return a line that says what was stored."""
    try:
        with _local_file(path) as local, local.open("rb") as file:
            form = StoredForm(Model(file))
            with database.connect(dsn) as conn, conn.transaction():
                table = _empty_table(conn, name, replace)
                copy_rows(conn, table.identifier, ("chunk", "data"), _rows(form), ["int4", "bytea"])
    except ModelError as error:
        raise CurateError(f"{path}: {error}") from None
    return f"loaded {table.label}: {counted(form.labels, 'label')}, {form.size / 1e6:,.1f} MB"


@contextmanager
def _local_file(path: str) -> Iterator[Path]:
    """A remote model is downloaded first, since its end is needed before its middle."""
    if not is_remote(path):
        yield Path(path)
        return
    store = open_store(path)
    if (entry := store.find(path)) is None or entry.is_folder:
        raise CurateError(f"{path}: no such file")
    with tempfile.TemporaryDirectory() as folder:
        with waiting("downloading"):
            store.download(entry, Path(folder, "model"), threading.Event())
        yield Path(folder, "model")


def _empty_table(conn: Connection, name: str, replace: bool) -> Relation:
    if (table := database.find(conn, name)) is None:
        # Weights hardly compress, and trying would take longer than all the rest.
        create = """CREATE TABLE {0} (chunk integer PRIMARY KEY, data bytea NOT NULL);
                    ALTER TABLE {0} ALTER data SET STORAGE EXTERNAL"""
        conn.execute(sql.SQL(create).format(sql.Identifier(*database.parse_name(conn, name))))
        return database.resolve(conn, name)
    if not _is_classifier(conn, table):
        raise CurateError(f"{table.label} exists, and is not a classifier")
    if not replace:
        raise CurateError(f"classifier {table.label} exists; give --replace to overwrite it")
    # The table stays, with its grants, and readers go on with the old model meanwhile.
    empty = "LOCK {0} IN EXCLUSIVE MODE; DELETE FROM {0}"
    conn.execute(sql.SQL(empty).format(table.identifier))
    return table


def _is_classifier(conn: Connection, table: Relation) -> bool:
    """Accept one that is empty too, as after restoring only a dump's schema."""
    if table.columns != {"chunk": "integer", "data": "bytea"}:
        return False
    query = """SELECT EXISTS (SELECT FROM {0} WHERE chunk = 0 AND substr(data, 1, 4) = {1})
                      OR NOT EXISTS (SELECT FROM {0})"""
    return bool(one(conn, sql.SQL(query).format(table.identifier, MAGIC))[0])


def _rows(form: StoredForm) -> Iterator[tuple[int, bytes]]:
    digest = hashlib.sha256()
    with progress("loading", form.size, "bytes") as bar:
        for number, chunk in enumerate(_chunks(form.body()), 1):
            digest.update(chunk)
            yield number, chunk
            bar.update(len(chunk))
    yield 0, form.header(digest.digest())


def _chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    waiting = bytearray()
    for piece in pieces:
        waiting += piece
        while len(waiting) >= _CHUNK_SIZE:
            yield bytes(waiting[:_CHUNK_SIZE])
            del waiting[:_CHUNK_SIZE]
    if waiting:
        yield bytes(waiting)
