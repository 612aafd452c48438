"""Other encodings give converted text or a clear error, never wrong words."""

import psycopg
import pytest

from support.sql import value

QUERY = """SELECT curate.words(t, 'standard_casefold'), curate.text_hash(t), u::text,
                  curate_internal.unigram_send(u), u::text::curate.unigram = u
           FROM CAST(%s AS text) t, curate.to_unigram(t) u"""


@pytest.mark.parametrize("encoding", ["LATIN1", "EUC_JP", "SQL_ASCII"])
def test_a_database_in_another_encoding_is_refused(server, encoding):
    name = server.create_database(f"TEMPLATE template0 LOCALE 'C' ENCODING {encoding}", False)
    with server.connect(name) as db, pytest.raises(psycopg.NotSupportedError, match="UTF"):
        db.execute("CREATE EXTENSION pg_curate")


def test_client_encoding(db, connect):
    latin = connect(client_encoding="LATIN1")
    assert latin.execute(QUERY, ["déjà vu"]).fetchone() == db.execute(QUERY, ["déjà vu"]).fetchone()
    written = '{"tokenizer": "simple", "counts": {"é": 3}}'
    assert value(latin, "SELECT curate.word_count(%s::curate.unigram, 'é')", written) == 3
