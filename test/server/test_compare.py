"""compare on sources of unequal size."""

import random

import pytest

from support.corpus import line
from support.sql import column, create, messages, rows, use_workers, value

COMPARE = "SELECT * FROM curate.compare(%s, 'bench', 'source', 'benchmark', seed => %s)"


@pytest.fixture
def sources(db):
    rng = random.Random(1)
    docs = [(n, line(rng, 2000 if n % 50 else 3), f"s{n % 7 // 2}") for n in range(600)]
    create(db, "docs", "id integer, text text, source text", docs)
    create(db, "bench", "text text, benchmark text", [(line(rng, 200), n % 3) for n in range(9)])
    return db


def test_only_the_seed_changes_the_result(sources):
    sources.execute("""SET max_parallel_workers_per_gather = 0;
                       CREATE TABLE shuffled AS SELECT * FROM docs ORDER BY md5(id::text)""")
    expected = rows(sources, COMPARE, "docs", 0)
    assert len(expected) == 12 and len({words for *_, words in expected}) == 1
    assert rows(sources, COMPARE, "docs", 1) != expected

    use_workers(sources, 2)
    sources.execute("SET default_transaction_read_only = on; SET work_mem = '64kB'")
    assert rows(sources, COMPARE, "shuffled", 0) == expected


def test_both_passes_use_workers(sources):
    use_workers(sources, 2)
    sources.execute("""
        CREATE FUNCTION watched(text text) RETURNS text LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
        BEGIN
            IF pg_backend_pid() = current_setting('test.leader')::integer THEN
                RAISE 'the leader read a text';
            END IF;
            RETURN text;
        END $$;
        CREATE VIEW watched AS SELECT id, public.watched(text) AS text, source FROM docs;
        SELECT set_config('test.leader', (SELECT pg_backend_pid())::text, false);
        SET parallel_leader_participation = off;
        ANALYZE""")
    assert rows(sources, COMPARE, "watched", 0) == rows(sources, COMPARE, "docs", 0)


def test_the_smallest_source_counts_whole(sources):
    query = """SELECT benchmark, curate.uce_agg(d.text, t.words), sum(curate.count_words(d.text))
               FROM docs d, (SELECT benchmark, curate.unigram_agg(text) AS words
                             FROM bench GROUP BY 1) t
               WHERE source = 's3' GROUP BY 1 ORDER BY 1"""
    compared = [row[1:] for row in rows(sources, COMPARE, "docs", 0) if row[0] == "s3"]
    assert compared == rows(sources, query)


def test_a_tiny_source_is_named_and_left_unranked(sources):
    before = rows(sources, COMPARE, "docs", 0)
    sources.execute("INSERT INTO docs VALUES (1000, 'three short words', 'stray')")
    with messages(sources) as received:
        compared = rows(sources, COMPARE, "docs", 0)
    assert received == ["NOTICE: too few words to be compared: 'stray'"]
    assert [row for row in compared if row[0] != "stray"] == before
    assert {row[2:] for row in compared if row[0] == "stray"} == {(None, 3)}


def test_size_does_not_rank_real_text(real):
    real.execute("""
        CREATE VIEW unequal AS
        SELECT id, text, CASE WHEN id % 100 = 0 THEN 'small' ELSE 'large' END AS source
        FROM dclm""")
    query = """SELECT curate.uce_agg(text, (SELECT curate.unigram_agg(text) FROM fitted))
               FROM unequal GROUP BY source"""
    whole = column(real, query)
    gap = value(
        real, "SELECT max(uce) - min(uce) FROM curate.compare('unequal', 'fitted', 'source')"
    )
    assert gap < (max(whole) - min(whole)) / 2
