"""The corpus, queries and ways of timing that several topics use."""

from collections.abc import Iterable
from functools import partial

from bench.common import (
    Connection,
    Result,
    Row,
    best_time,
    in_turns,
    load_table,
    read_rows,
    renumber,
    scalar,
    split_targets,
)

ONE_PROCESS = "max_parallel_workers_per_gather = 0"

UNIGRAM_AGG = "SELECT curate.total_words(curate.unigram_agg(text)) FROM {}"
UCE_AGG = "SELECT curate.uce_agg(text, (SELECT words FROM target_words)) FROM {}"
PLAIN_COUNT = r"""
    SELECT sum(count) FROM (
        SELECT count(*) FROM {}, regexp_split_to_table(text, '\W+') AS word GROUP BY word
    ) AS counts
"""

# Each makes the selection "result".
ONE_SHOT = """
    SELECT digest FROM curate.uce_filter(
        '{}', 'target', 'result', keep_units => 0.2, unit => 'document', method => 'one_shot')
"""
GREEDY = """
    SELECT digest FROM curate.uce_filter('{}', 'target', 'result', keep => 0.2, unit => 'line')
"""
PASSAGES = """
    SELECT digest FROM curate.uce_filter('{}', 'target', 'result', keep => 0.2, unit => 'passage')
"""


def web_text(quick: bool) -> list[Row]:
    """Read dclm and c4, or a fiftieth of them."""
    return read_rows("corpora/dclm", "corpora/c4")[:: 50 if quick else 1]


def short_rows(rows: Iterable[Row]) -> list[Row]:
    """Make a row of each line that has 40 to 300 characters."""
    lines = (line for row in rows for line in row["text"].split("\n"))
    return renumber({"text": line} for line in lines if 40 <= len(line) <= 300)


def load_target(db: Connection) -> list[Row]:
    """Make "target", the benchmark rows to fit on, and "target_words", their unigram."""
    rows, _ = split_targets()
    load_table(db, "target", rows)
    db.execute("CREATE TABLE target_words AS SELECT curate.unigram_agg(text) AS words FROM target")
    return rows


def copy_tenfold(
    db: Connection, source: str, table: str, copies: Iterable[int] = range(10)
) -> None:
    """Make some of ten copies of the source's rows, with new keys, and new words after the first.

    Each copy spells two rare letters in a way of its own, so the vocabulary grows as a real
    corpus's does. It also ends with its number, so that no text repeats.
    """
    db.execute(f"CREATE TABLE {table} (LIKE {source} INCLUDING ALL)")
    for copy in copies:
        text = "text"
        if copy:
            v, k = "zqxjzqxjz"[copy - 1], "qqqqxxxxj"[copy - 1]
            text = f"replace(replace(text, 'v', '{v}'), 'k', '{k}') || ' {copy}'"
        db.execute(
            f"INSERT INTO {table} SELECT {copy * 1_000_000} + id, {text} FROM {source} ORDER BY id"
        )
    db.execute(f"VACUUM ANALYZE {table}")
    db.execute("CHECKPOINT")


def drop_result(db: Connection) -> None:
    if scalar(db, "SELECT to_regclass('result')"):
        db.execute("SELECT curate.drop_selection('result')")


def time_query(db: Connection, query: str, repeats: int = 3) -> float:
    """Time a query at its best. If it makes the selection "result", it starts without one."""
    return best_time(lambda: db.execute(query), repeats, reset=lambda: drop_result(db))


def time_queries(db: Connection, queries: Iterable[str], turns: int) -> list[float]:
    """Time each of the queries at its best, running them in turns."""
    return in_turns([partial(time_query, db, query, 1) for query in queries], turns)


def rate(size: float, seconds: float) -> str:
    """Write a speed with three significant digits and no exponent."""
    return f"{float(f'{size / seconds:.3g}'):,g}"


def speedup(what: str, size: float, ours: float, theirs: float, at_least: float | None) -> Result:
    """Compare two times, in seconds, for the same megabytes of text."""
    measured = f"{rate(size, ours)} against {rate(size, theirs)} MB/s"
    return Result(what, measured, theirs / ours, at_least=at_least)


def time_ratio(
    what: str,
    first: float,
    second: float,
    at_least: float | None = None,
    at_most: float | None = None,
) -> Result:
    """Divide one time, in seconds, by another."""
    return Result(what, f"{first:.3g} s against {second:.3g} s", first / second, at_least, at_most)


def require_same(what: str, *answers: object) -> None:
    """Stop unless the contenders agree, since the speed of a wrong answer means nothing."""
    if any(answer != answers[0] for answer in answers):
        raise RuntimeError(f"the contenders disagree on {what}: {answers!r:.300}")
