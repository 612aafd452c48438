"""Short ways to query, to fill tables and to call operations."""

import time
from contextlib import contextmanager

from psycopg import sql
from psycopg.rows import namedtuple_row


def rows(db, query, *parameters):
    return db.execute(query, parameters or None).fetchall()


def column(db, query, *parameters):
    return [row[0] for row in rows(db, query, *parameters)]


def value(db, query, *parameters):
    (only,) = column(db, query, *parameters)
    return only


def fill(db, table, content):
    with db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        for row in content:
            copy.write_row(row)


def create(db, table, columns, content):
    """Make a table, or empty it if it exists, and fill it."""
    db.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns}); TRUNCATE {table}")
    fill(db, table, content)


def call(function, *arguments, **options):
    """The text of a query that calls a function of the extension."""
    parts = [sql.quote(str(argument)) for argument in arguments]
    parts += [f"{name} => {sql.quote(str(option))}" for name, option in options.items()]
    return f"SELECT * FROM curate.{function}({', '.join(parts)})"


def operate(db, operation, *arguments, **options):
    """Run an operation, replacing any earlier output, and return its summary."""
    query = call(operation, *arguments, replace=True, **options)
    return db.cursor(row_factory=namedtuple_row).execute(query).fetchone()


def use_workers(db, count):
    """Make even the smallest scan use this many parallel workers."""
    db.execute(f"""SET max_parallel_workers_per_gather = {count}; SET parallel_setup_cost = 0;
                   SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0""")


def available(db, extension):
    return bool(rows(db, "SELECT FROM pg_available_extensions WHERE name = %s", extension))


def has_lz4(db):
    query = "SELECT enumvals FROM pg_settings WHERE name = 'default_toast_compression'"
    return "lz4" in value(db, query)


@contextmanager
def messages(db):
    """Collect the notices and warnings that the server sends meanwhile."""
    received = []

    def keep(notice):
        received.append(f"{notice.severity_nonlocalized}: {notice.message_primary}")

    db.add_notice_handler(keep)
    try:
        yield received
    finally:
        db.remove_notice_handler(keep)


def wait_until(condition, seconds=120):
    """Poll until the condition returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result
