"""What each format stored, every later release must read. The fixtures never change."""

import json
import struct
import sys

import psycopg
import pytest

from support.server import ROOT
from support.sql import column, messages, rows, value

FIXTURES = ROOT / "test/fixtures/format_1"
VALUES = json.loads((FIXTURES / "values.json").read_text(encoding="utf-8"))
each_value = pytest.mark.parametrize("stored", VALUES, ids=lambda stored: stored["name"])


def copy_in(db, type_name, field):
    """Load one value by binary COPY, and return its text form."""
    db.execute(f"CREATE TABLE IF NOT EXISTS loaded (v curate.{type_name}); TRUNCATE loaded")
    with db.cursor().copy("COPY loaded FROM STDIN (FORMAT binary)") as copy:
        copy.write(b"PGCOPY\n\xff\r\n\0" + struct.pack(">iihi", 0, 0, 1, len(field)))
        copy.write(field + struct.pack(">h", -1))
    return value(db, "SELECT v::text FROM loaded")


@each_value
def test_text_and_binary_forms(db, stored):
    assert copy_in(db, stored["type"], bytes.fromhex(stored["binary"])) == stored["text"]
    for source in (f"SELECT {stored['expression']}", "TABLE loaded"):
        sent = db.execute(source, binary=True).pgresult.get_value(0, 0)
        assert sent.hex() == stored["binary"]
    assert value(db, f"SELECT v = %s::curate.{stored['type']} FROM loaded", stored["text"])


@pytest.mark.skipif(sys.byteorder != "little", reason="the fixtures are of a little-endian disk")
@each_value
def test_bytes_on_disk(db, stored):
    # byteasend returns a copy of its argument, whatever the types are said to be.
    db.execute(f"""CREATE FUNCTION from_disk(bytea) RETURNS curate.{stored["type"]}
                   LANGUAGE internal STRICT AS 'byteasend'""")
    disk = bytes.fromhex(stored["disk"])
    query = f"SELECT v::text, v = {stored['expression']} FROM from_disk(%s) v"
    assert rows(db, query, disk) == [(stored["text"], True)]
    with pytest.raises(psycopg.DataError, match="format version 2"):
        value(db, "SELECT from_disk(%s)::text", b"\x02" + disk[1:])


@each_value
def test_damaged_binary_input_is_refused(db, stored):
    intact = bytes.fromhex(stored["binary"])
    for damaged in [intact + b"\0", *(intact[:end] for end in range(0, len(intact), 3))]:
        with pytest.raises(psycopg.DataError):
            copy_in(db, stored["type"], damaged)
    with pytest.raises(psycopg.DataError, match="format version 2"):
        copy_in(db, stored["type"], b"\x02" + intact[1:])


def test_a_dumped_selection(server):
    name = server.create_database(extension=False)
    dump = FIXTURES / "selections.sql"
    server.client("psql", "-X", "--set=ON_ERROR_STOP=1", f"--file={dump}", dbname=name)
    with server.connect(name) as db:
        digests = rows(db, "SELECT output::text, summary ->> 'digest' FROM curate.selections")
        operations = column(db, "SELECT DISTINCT operation FROM curate.selections ORDER BY 1")
        assert operations == ["decontaminate", "dedup", "prune", "sample", "uce_filter"]
        for output, digest in digests:
            expected = rows(db, "SELECT id, text FROM expected WHERE output = %s", output)
            assert expected and dict(rows(db, f"SELECT id::text, text FROM {output}")) == dict(
                expected
            )
            assert rows(db, "SELECT * FROM curate.verify(%s)", output) == [(0, 0, 0, [])]
            with db.transaction(force_rollback=True):
                refreshed = column(db, "SELECT digest::text FROM curate.refresh(%s)", output)[-1]
                if output == "drawn_by_uuid":
                    # It had 15 of its 19 words, and a further row now fills them.
                    now = dict(rows(db, f"SELECT id::text, text FROM {output}"))
                    assert now.items() > dict(expected).items()
                    assert 15 < value(db, f"SELECT sum(words_out) FROM {output}_decisions") <= 19
                else:
                    assert refreshed == digest


OUTDATED_STATES = ["decontaminate_out", "dedup_lines_out", "passages_out"]


def test_dumped_outputs_of_format_2(server):
    """Their states and signatures judge new rows as they did then, or the refresh runs in full."""
    name = server.create_database(extension=False)
    dump = FIXTURES.with_name("format_2") / "selections.sql"
    server.client("psql", "-X", "--set=ON_ERROR_STOP=1", f"--file={dump}", dbname=name)
    with server.connect(name) as db:
        expected = rows(db, "SELECT output, texts, digest FROM expected")
        assert len(expected) == 7
        for output, texts, _ in expected:
            assert (
                value(db, f"SELECT md5(string_agg(text, '|' ORDER BY id)) FROM {output}") == texts
            )
            assert rows(db, "SELECT * FROM curate.verify(%s)", output) == [(0, 0, 0, [])]
        db.execute("INSERT INTO docs TABLE later")
        assert value(db, "SELECT count(*) FROM curate.prices('passages_out')") > 0
        for output, _, digest in expected:
            with messages(db) as said:
                refreshed = value(db, "SELECT digest FROM curate.refresh(%s, true)", output)
            in_full = [message for message in said if "in full" in message]
            assert len(in_full) == (output in OUTDATED_STATES), output
            if output in ("dedup_lines_out", "passages_out"):
                digest = value(db, "SELECT digest FROM curate.refresh(%s)", output)
            assert refreshed == digest
        assert value(db, "SELECT to_regclass('dedup_lines_out_lines')") is None
        limit = "SELECT arguments ->> 'max_documents' FROM curate.chain('dedup_lines_out')"
        assert value(db, limit) is not None
