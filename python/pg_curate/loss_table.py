"""The table that curate.create_loss_table makes, as everything that writes to one finds it."""

from pg_curate import database
from pg_curate.database import Connection, Relation
from pg_curate.errors import CurateError

COLUMNS = ("run", "step", "id", "span", "loss", "tokens", "text_hash")


def resolve_loss_table(conn: Connection, name: str) -> Relation:
    table = database.find(conn, name)
    if table is None:
        raise CurateError(f'table "{name}" does not exist; curate.create_loss_table makes one')
    table.require(*COLUMNS)
    return table
