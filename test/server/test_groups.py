"""uce_agg in many groups: what it writes to disk, and what its workers send."""

import psycopg
import pytest

from support.sql import rows, use_workers, value

QUERY = """SELECT id % 300, curate.uce_agg(text, (SELECT words FROM target)) FROM docs
           GROUP BY 1 ORDER BY 1"""


@pytest.fixture
def groups(db):
    db.execute("""
        CREATE TABLE target AS
        SELECT curate.unigram_from_counts('word' || n, 20000 / n) AS words
        FROM generate_series(1, 20000) n;
        CREATE TABLE docs AS
        SELECT id, concat('word1 other word', id, ' word', id % 7, ' word20000') AS text
        FROM generate_series(1, 30000) id;
        ANALYZE;
        SET max_parallel_workers_per_gather = 0""")
    return db


def force_partial_states(db):
    """The planner knows that states are dear, so make them free for it."""
    use_workers(db, 2)
    db.execute("ALTER FUNCTION curate_internal.imprint_combine COST 1")
    assert "Partial" in str(rows(db, f"EXPLAIN {QUERY}"))


def test_workers_give_the_same_bits_and_send_no_words(groups):
    alone = rows(groups, QUERY)
    force_partial_states(groups)
    # A process sorts 300 states. As imprints they would take 200 MB.
    groups.execute("SET enable_hashagg = on; SET work_mem = '100MB'; SET temp_file_limit = 0")
    assert rows(groups, QUERY) == alone


def test_a_target_is_whole_after_its_outline_was_received(groups):
    force_partial_states(groups)
    groups.execute("SET parallel_leader_participation = off")
    rows(groups, QUERY)
    groups.execute("SET max_parallel_workers_per_gather = 0")
    query = "SELECT curate.imprint_agg('word7', words) FROM target"
    assert '"counts": {"word7": 1}' in value(groups, query)


def test_workers_notice_different_targets_in_one_group(groups):
    use_workers(groups, 2)
    query = "SELECT curate.uce_agg(text, curate.to_unigram((id > 15000)::text)) FROM docs"
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="different targets"):
        groups.execute(query)


def test_a_target_from_a_scalar_subquery_is_not_sorted_with_the_rows(groups):
    groups.execute("SET enable_hashagg = off; SET temp_file_limit = '10MB'")
    query = """WITH counted AS MATERIALIZED (SELECT curate.sum(words) AS words FROM target)
               SELECT curate.uce_agg(text, (SELECT words FROM counted)) FROM docs
               GROUP BY id % 200"""
    assert len(rows(groups, query)) == 200
