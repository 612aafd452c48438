"""Steps with any effects, through the operation in operations.sql."""

import json
from pathlib import Path

from support.sql import value


def install(db):
    db.execute(Path(__file__).with_name("operations.sql").read_text())


def effect(kind, *columns, target=None):
    return {"kind": kind, "columns": columns, "target": target}


def mark(db, corpus, output, effects, columns, kept="true", reads=(), only_where=None):
    """Run a step whose decisions have these columns, as SQL over id and text. Return its digest."""
    query = "SELECT digest FROM mark(%s, %s, %s, %s, %s, %s::text[], %s)"
    given = corpus, output, json.dumps(effects), columns, kept, list(reads), only_where
    return value(db, query, *given)


def add_size(db, corpus, output, **options):
    """Add the columns size, a number, and parity, a text."""
    effects = [
        effect("adds_column", "n", target="size"),
        effect("adds_column", "p", target="parity"),
    ]
    columns = "length(text) AS n, (ARRAY['even', 'ödd'])[length(text) % 2 + 1] AS p"
    return mark(db, corpus, output, effects, columns, **options)


def replace_start(db, corpus, output, **options):
    """Replace the second and third characters of each text that has them."""
    columns = """CASE WHEN length(text) > 2 THEN '{"[1,3)"}' ELSE '{}' END::int4range[] AS spans,
                 CASE WHEN length(text) > 2 THEN '{" «x» "}' ELSE '{}' END::text[] AS texts"""
    return mark(
        db, corpus, output, [effect("replaces_spans", "spans", "texts")], columns, **options
    )
