"""No estimate makes a job quadratic, and an owner can make reads of a few rows fast."""

import json

import pytest

from support.corpus import OPERATIONS, run, statement
from support.sql import column, value


def nodes(plan):
    yield plan
    for child in plan.get("Plans", []):
        yield from nodes(child)


@pytest.mark.parametrize("label", OPERATIONS)
def test_no_query_compares_all_pairs(corpus, label):
    """The planner takes the corpus for one row, and the output is first made while it is empty."""
    corpus.execute("""
        CREATE TABLE pages (LIKE docs);
        CREATE VIEW underrated AS SELECT * FROM pages WHERE id % 1 = 0 AND id * 0 = 0""")
    run(corpus, label, "underrated")
    corpus.execute("""
        INSERT INTO pages SELECT id, text, id % 300 FROM docs;
        LOAD 'auto_explain';
        SET auto_explain.log_min_duration = 0; SET auto_explain.log_nested_statements = on;
        SET auto_explain.log_analyze = on; SET auto_explain.log_timing = off;
        SET auto_explain.log_level = notice; SET auto_explain.log_format = json""")
    plans = []
    corpus.add_notice_handler(lambda notice: plans.append(notice.message_primary))
    corpus.execute(statement(label, "underrated"))
    plans = [json.loads(p[p.index("{") :])["Plan"] for p in plans if p.startswith("duration")]
    assert len(plans) > 10
    wasted = [
        node.get("Rows Removed by Join Filter", 0) * node["Actual Loops"]
        for plan in plans
        for node in nodes(plan)
    ]
    assert max(wasted) < 20 * 600


def test_a_lifted_barrier_stays_lifted(corpus):
    corpus.execute("""ALTER TABLE docs ADD PRIMARY KEY (id);
                      INSERT INTO docs SELECT id, 'w' || id FROM generate_series(1000, 20000) id""")
    run(corpus, "dedup")

    def rows_read():
        corpus.execute("ANALYZE docs")
        page = "SELECT * FROM chosen WHERE id > 500 ORDER BY id LIMIT 10"
        (plan,) = value(corpus, f"EXPLAIN (ANALYZE, FORMAT JSON) {page}")
        return max(node["Actual Rows"] * node["Actual Loops"] for node in nodes(plan["Plan"]))

    assert rows_read() > 10000
    corpus.execute(
        "ALTER VIEW chosen SET (security_barrier = false); ALTER TABLE docs ADD url text"
    )
    corpus.execute("SELECT curate.refresh('chosen')")
    run(corpus, "greedy_lines")
    run(corpus, "dedup")
    assert "url" in column(
        corpus, "SELECT attname FROM pg_attribute WHERE attrelid = 'chosen'::regclass"
    )
    assert rows_read() < 1000


@pytest.fixture
def ordered(db):
    """A chain over rows that lie in the order of their keys, and too many for a hash in memory."""
    db.execute("""
        CREATE TABLE pages (id integer PRIMARY KEY, text text);
        INSERT INTO pages SELECT n, repeat('word ', 20) || n FROM generate_series(1, 20000) n;
        ANALYZE pages;
        SET max_parallel_workers_per_gather = 0;
        SELECT curate.filter('pages', 'counted', drop_if => '{"first": "id = 0"}');
        SELECT curate.filter('counted', 'most', drop_if => '{"tenth": "id % 10 = 0"}');
        SET work_mem = '64kB'""")
    return db


def test_a_chain_in_key_order_is_joined_without_temporary_files(ordered):
    ordered.execute("SET temp_file_limit = 0")
    call = """curate.filter('most', 'last', drop_if => '{"even": "id % 2 = 0"}')"""
    assert value(ordered, f"SELECT rows_out FROM {call}") == 10000


def test_a_query_that_a_rule_calls_keeps_its_plan(ordered):
    ordered.execute("""
        RESET work_mem;
        CREATE FUNCTION hashes() RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
        BEGIN RETURN public.plan_of_join() LIKE '%Hash Join%'; END $$;
        CREATE FUNCTION plan_of_join() RETURNS text LANGUAGE plpgsql AS $$
        DECLARE plan json;
        BEGIN
            EXECUTE 'EXPLAIN (FORMAT JSON)
                     SELECT * FROM public.pages JOIN public.counted_decisions USING (id)' INTO plan;
            RETURN plan;
        END $$""")
    assert value(ordered, "SELECT hashes()")
    call = """curate.filter('most', 'last', drop_if => '{"merged": "NOT hashes()"}')"""
    assert value(ordered, f"SELECT rows_out FROM {call}") == 18000
