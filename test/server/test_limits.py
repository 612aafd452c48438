"""Huge input is handled in linear time and can be cancelled, or else is refused at a limit."""

import math
from concurrent.futures import ThreadPoolExecutor

import psutil
import psycopg
import pytest

from support.memory import peak_megabytes
from support.sql import operate, rows, value, wait_until


def cpu_seconds(db):
    """The backend's processor time, which unlike the clock ignores a busy machine."""
    return sum(psutil.Process(db.info.backend_pid).cpu_times()[:2])


@pytest.mark.parametrize(
    ("text", "letters"),
    [
        ("repeat('a', 1000000)", 1_000_000),
        ("repeat('é', 500000)", 500_000),
        ("repeat('我们喜欢音乐', 60000)", 360_000),
        ("repeat('ภาษาไทย', 50000)", 350_000),
        ("repeat('カ', 350000)", 350_000),
        # Marks out of canonical order, which a naive normaliser sorts in quadratic time.
        (r"'x' || repeat(U&'\0301\0316', 250000)", 500_001),
        (r"'ཀ' || repeat(U&'\0F73', 250000)", 500_001),
    ],
)
@pytest.mark.parametrize("tokenizer", ["standard", "standard_casefold"])
def test_a_megabyte_without_a_space(db, text, letters, tokenizer):
    db.execute("SET statement_timeout = '60s'")
    query = f"""SELECT sum(length(word) * count)
                FROM curate.entries(curate.to_unigram({text}, '{tokenizer}'))"""
    assert value(db, query) == letters
    assert cpu_seconds(db) < 20


@pytest.mark.parametrize("separator", ["\u00a0", "，", "\u3000", "…"])
def test_separators_that_normalising_changes_end_a_run(db, separator):
    query = "SELECT e.* FROM curate.entries(curate.to_unigram(repeat(%s, 2000000))) e"
    assert rows(db, query, f"seventy{separator}") == [("seventy", 2_000_000)]
    assert peak_megabytes(db) < 100


@pytest.mark.parametrize("before", ["", "b ", "b" * 4095 + "，", "b " * 3000])
def test_a_run_past_the_limit_is_cut_whatever_comes_before(db, before):
    query = """SELECT length(word), count
               FROM curate.entries(curate.to_unigram(%s || repeat('a', 34000005) || ' b'))
               WHERE word < 'b'"""
    assert rows(db, query, before) == [(5, 1), (17_000_000, 2)]


def test_a_run_past_the_limit_fails_no_operation(db):
    db.execute("""CREATE VIEW docs (id, text) AS VALUES (1, repeat('a', 18000000)), (2, 'a day');
                  CREATE TABLE target (text) AS VALUES ('a good day')""")
    summary = operate(
        db, "uce_filter", "docs", "target", "chosen", keep_words=2, unit="line", rounds=1
    )
    assert (summary.words_in, summary.words_out) == (4, 2)


def test_a_document_of_100_megabytes(db):
    db.execute("""
        CREATE VIEW docs (id, text) AS
        VALUES (1, repeat(repeat('a good day ', 5) || E'\\n'
                          || repeat('junk ', 9) || E'\\n', 1000000));
        CREATE TABLE target (text) AS VALUES ('a good day')""")
    summary = operate(
        db, "uce_filter", "docs", "target", "chosen", keep_words=15_000_000, unit="line", rounds=2
    )
    assert (summary.words_in, summary.words_out) == (24_000_000, 15_000_000)
    assert value(db, "SELECT octet_length(text) FROM chosen") == 56 * 1_000_000


CHINESE = "repeat(repeat('我们喜欢音乐', 800000) || ' ', 10)"
LONG_STATEMENTS = {
    "long runs of Chinese": f"SELECT curate.to_unigram({CHINESE})",
    "growing text": "SELECT curate.uce_agg(repeat('ﷺ ', 50000000), curate.to_unigram('a'))",
    "keep_probability": """SELECT sum(p) FROM (
        SELECT curate.keep_probability(n, 0.5) OVER () AS p
        FROM (SELECT generate_series(1, 100000000) AS n) s) t""",
    "uce_filter": "SELECT curate.uce_filter('huge', 'target', 'chosen', keep => 0.5,"
    " unit => 'line')",
    "decontaminate": "SELECT curate.decontaminate('huge', 'target', 'chosen', min_words => 2)",
    "sample": "SELECT curate.sample('huge', 'chosen', keep => 0.5)",
}


@pytest.mark.parametrize("name", LONG_STATEMENTS)
def test_a_cancel_takes_effect_within_a_second(db, name):
    db.execute(f"""CREATE VIEW huge (id, text) AS VALUES (1, {CHINESE});
                   CREATE TABLE target (text) AS VALUES ('a b');
                   SET max_parallel_workers_per_gather = 0""")
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(db.execute, LONG_STATEMENTS[name])
        wait_until(lambda: cpu_seconds(db) > 1 or running.done())
        db.cancel()
        cancelled_at = cpu_seconds(db)
        assert isinstance(running.exception(), psycopg.errors.QueryCanceled)
    assert cpu_seconds(db) - cancelled_at < 1
    assert value(db, "SELECT curate.words('我们喜欢')") == ["我们", "喜欢"]


def test_thousands_of_groups_share_one_target(db):
    db.execute("""
        CREATE TABLE target AS
        SELECT curate.unigram_from_counts('w' || n, 1) AS words FROM generate_series(1, 20000) n;
        CREATE TABLE docs AS SELECT id, 'w1 w1 w' || id AS text FROM generate_series(2, 3001) id;
        SET max_parallel_workers_per_gather = 0""")
    query = """SELECT DISTINCT round(curate.uce_agg(text, (SELECT words FROM target))::numeric, 9)
               FROM docs GROUP BY id"""
    assert float(value(db, query)) == pytest.approx(math.log2(20001) - 1 / 20000, abs=1e-9)
    assert peak_megabytes(db) < 256


@pytest.mark.parametrize(
    "statement",
    [
        """SELECT curate.unigram_from_counts(n || repeat('a', 1000000), 1)
           FROM generate_series(1, 2000) n""",
        "SELECT curate.uce_filter('many', 'many', 'chosen', keep => 0.5, unit => 'line',"
        " group_by => 'id')",
        "SELECT curate.route('a', 'domains')",
    ],
    ids=["bytes of a unigram", "groups", "domains"],
)
def test_input_past_a_limit_is_refused(db, statement):
    db.execute("""
        CREATE VIEW many AS SELECT id, 'a' AS text FROM generate_series(1, 100001) id;
        CREATE VIEW domains AS
        SELECT id::text AS name, curate.to_unigram(text) AS words FROM many""")
    with pytest.raises(psycopg.errors.ProgramLimitExceeded):
        db.execute(statement)
    assert peak_megabytes(db) < 1500
