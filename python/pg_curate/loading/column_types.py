"""Chooses the types of new columns from the first records that have their fields."""

from pg_curate.console import note
from pg_curate.database import Connection
from pg_curate.files.downloads import Downloads
from pg_curate.files.paths import Input
from pg_curate.loading import fields, table, values
from pg_curate.loading.fields import ABSENT, LoadOptions
from pg_curate.loading.one_file import Survey, survey


def column_types(
    conn: Connection, files: list[Input], options: LoadOptions, fetch: Downloads
) -> dict[str, str]:
    types = {"id": "text" if options.id_prefix else "bigint", "text": "text", "meta": "jsonb"}
    constants = dict.fromkeys(options.constants_of(files[0]), "text")
    surveys = (survey(fetch.one(file), options) for file in files)
    first = next((found for found in surveys if found.sample), None)
    if first is None:
        return types | dict.fromkeys(options.columns, "text") | constants
    if first.fields.id and not options.id_prefix:
        types["id"] = _id_type(conn, first, first.fields.id)
    columns = {column: _type(conn, first, name) for column, name in first.fields.columns.items()}

    missing = [name for name in options.columns if not fields.spelled(first.sample, name)]
    if missing and len(files) > 1 and any(file.remote for file in files):
        # Looking further could fill the disk with downloads before a row is loaded.
        note(f'the first file has no field "{missing[0]}", so that column is of type text')
        missing = []
    while missing:
        if (later := next(surveys, None)) is None:
            raise fields.no_such_field(first.sample, missing[0])
        for name in [name for name in missing if fields.spelled(later.sample, name)]:
            missing.remove(name)
            columns[name.rpartition(".")[2]] = _type(conn, later, name)
    return types | {name: kind for name, kind in columns.items() if name != "meta"} | constants


def _values(found: Survey, name: str) -> list[object]:
    name = fields.spelled(found.sample, name) or name
    return [v for record in found.sample if (v := fields.lookup(record, name)) is not ABSENT]


def _type(conn: Connection, found: Survey, name: str) -> str:
    if found.export and name in found.export.columns:
        return table.known_type(conn, found.export.columns[name])
    return values.infer(_values(found, name))


def _id_type(conn: Connection, found: Survey, name: str) -> str:
    if found.export and name in found.export.columns:
        return _type(conn, found, name)
    # CSV has only strings. There the ids start as numbers, and widen if they must.
    strings = found.format != "csv" and any(isinstance(v, str) for v in _values(found, name))
    return "text" if strings else "bigint"
