"""route beside the same ranking in plain SQL, and with ten times the vocabulary."""

from collections.abc import Callable, Iterator
from functools import partial

from bench.common import (
    Connection,
    Result,
    best_time,
    in_turns,
    load_table,
    print_results,
    read_rows,
    start_server,
)
from bench.speed import shared

ROUTE = "SELECT name FROM curate.route({}, 'domains')"
ROUTE_LARGE = "SELECT name FROM curate.route({}, 'large_domains')"

# The pooled share of a word is the same in every domain, so only the words that a domain has
# can change its rank. That lets the query get by with one index probe for each word.
PLAIN = """
    SELECT name
    FROM (SELECT word, count(*) AS uses FROM unnest(curate.words({})) AS word GROUP BY word) AS p,
         LATERAL (SELECT * FROM shares WHERE shares.word = p.word OFFSET 0) AS s
    GROUP BY name
    ORDER BY sum(uses * ln(1 + 0.7 * share / (0.3 * pooled_share))) DESC
"""

SETUP = """
    CREATE TABLE domains AS
    SELECT topic AS name, curate.unigram_agg(text) AS words FROM docs GROUP BY topic;

    CREATE TABLE counts AS SELECT name, word, count FROM domains, curate.entries(words);

    CREATE TABLE shares AS
    SELECT word COLLATE "C", name, count / (sum(count) OVER (PARTITION BY name))::float8 AS share,
           sum(count) OVER (PARTITION BY word) / (sum(count) OVER ())::float8 AS pooled_share
    FROM counts ORDER BY 1;
    CREATE INDEX ON shares (word) INCLUDE (name, share, pooled_share);

    CREATE TABLE large_domains AS
    SELECT name, curate.unigram_from_counts(word || suffix, count) AS words
    FROM counts, unnest('{"",_1,_2,_3,_4,_5,_6,_7,_8,_9}'::text[]) AS suffix GROUP BY name;
"""


Router = Callable[[Connection, str, list[str]], list[str]]


def singly(db: Connection, query: str, prompts: list[str]) -> list[str]:
    """Find each prompt's best domain with a prepared statement of its own."""
    statement = f"{query.format('%s')} LIMIT 1"
    return [db.execute(statement, [prompt], prepare=True).fetchall()[0][0] for prompt in prompts]


def together(db: Connection, query: str, prompts: list[str]) -> list[str]:
    """Find them all with one statement, which leaves out the cost of the round trips."""
    statement = f"SELECT ({query.format('prompt')} LIMIT 1) FROM unnest(%s::text[]) AS prompt"
    return [name for (name,) in db.execute(statement, [prompts])]


def measure(db: Connection, name: str, route: Router, prompts: list[str]) -> Iterator[Result]:
    def milliseconds(query: str) -> float:
        # The first run warms the cache, which holds one relation of domains at a time.
        return 1000 * best_time(lambda: route(db, query, prompts), 2) / len(prompts)

    shared.require_same("the best domains", route(db, ROUTE, prompts), route(db, PLAIN, prompts))
    timers = [partial(milliseconds, query) for query in (ROUTE, ROUTE_LARGE, PLAIN)]
    ours, large, plain = in_turns(timers, 5)
    against = "{:.3f} against {:.3f} ms a prompt".format
    yield Result(f"{name}: against plain SQL", against(ours, plain), plain / ours, at_least=5)
    yield Result(f"{name}: ten times the words", against(large, ours), large / ours, at_most=1.5)


def main(quick: bool) -> None:
    rows = read_rows("corpora/dclm")[:: 20 if quick else 1]
    prompts = [" ".join(row["text"].split()[:50]) for row in rows[:300]]
    with start_server(shared.ONE_PROCESS, "jit = off") as server, server.connect() as db:
        load_table(db, "docs", rows[300:], {"topic": "text"})
        db.execute(SETUP)
        db.execute("VACUUM ANALYZE")
        db.prepare_threshold = 5
        results = [
            *measure(db, "in one query", together, prompts),
            *measure(db, "a query each", singly, prompts),
        ]
    topics = len({row["topic"] for row in rows})
    print_results(f"`route` for prompts of 50 words among {topics} domains", results)
