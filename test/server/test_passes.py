"""What the passes of uce_filter refuse: a plan of another release, and rows that move."""

import psycopg
import pytest
import xxhash

from support.corpus import run
from support.sql import rows, value


def test_a_plan_of_another_version(corpus):
    # A plan is caught on its way to a pass. Its version follows the digest of the rest.
    with corpus.transaction(force_rollback=True):
        corpus.execute("""
            CREATE OR REPLACE FUNCTION curate_internal.verdict(
                key bytea, grp bytea, text text, plan bytea)
            RETURNS bytea LANGUAGE plpgsql AS $$ BEGIN RAISE '%', encode(plan, 'hex'); END $$""")
        with pytest.raises(psycopg.errors.RaiseException) as caught:
            run(corpus, "greedy_lines")
    plan = bytes.fromhex(caught.value.diag.message_primary)[16:]
    verdict = "SELECT curate_internal.verdict('key', NULL, 'w1', %s)"
    assert value(corpus, verdict, xxhash.xxh3_128_digest(plan) + plan)
    newer = bytes([plan[0] + 1]) + plan[1:]
    with pytest.raises(psycopg.DataError, match="same version"):
        value(corpus, verdict, xxhash.xxh3_128_digest(newer) + newer)


def test_rows_that_differ_in_the_pass_of_verdicts_alone(corpus):
    """Two reads check the language. Eleven passes follow, and the tenth makes the verdicts."""
    corpus.execute("""
        CREATE SEQUENCE passes;
        CREATE FUNCTION count_pass() RETURNS bigint LANGUAGE plpgsql STABLE
        AS $$ BEGIN RETURN nextval('public.passes'); END $$;
        CREATE VIEW moving AS SELECT * FROM docs WHERE id > 9 OR (SELECT count_pass()) <> 12""")
    with pytest.raises(psycopg.Error, match="different rows in two passes"):
        run(corpus, "greedy_lines", "moving")
    assert value(corpus, "SELECT last_value FROM passes") == 12
    assert not rows(corpus, "SELECT FROM pg_class WHERE relname ~ '^(chosen|pg_curate_)'")
