"""route beside the same ranking in plain SQL, and with ten times the vocabulary."""

from bench.common import (
    Connection,
    Result,
    best_time,
    load_table,
    print_results,
    read_rows,
    start_server,
)
from bench.speed import shared

# The pooled share of a word is the same in every domain, so only the words that a domain has
# can change its rank. That lets the query get by with one index probe for each word.
PLAIN_ROUTE = """
    SELECT name
    FROM (SELECT word, count(*) AS uses FROM unnest(curate.words(%s)) AS word GROUP BY word) AS p,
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


def time_prompts(db: Connection, query: str, prompts: list[str]) -> tuple[float, list[str]]:
    """Return the milliseconds for each prompt, and the domain that each went to."""

    def route_all() -> list[str]:
        return [db.execute(query, [prompt], prepare=True).fetchall()[0][0] for prompt in prompts]

    winners = route_all()
    return 1000 * best_time(route_all) / len(prompts), winners


def main(quick: bool) -> None:
    rows = read_rows("corpora/dclm")[:: 20 if quick else 1]
    prompts = [" ".join(row["text"].split()[:50]) for row in rows[:300]]
    with start_server(shared.ONE_PROCESS, "jit = off") as server, server.connect() as db:
        load_table(db, "docs", rows[300:], {"topic": "text"})
        db.execute(SETUP)
        db.execute("VACUUM ANALYZE")
        db.prepare_threshold = 0
        ours, winners = time_prompts(db, "SELECT name FROM curate.route(%s, 'domains')", prompts)
        large, _ = time_prompts(db, "SELECT name FROM curate.route(%s, 'large_domains')", prompts)
        plain, plain_winners = time_prompts(db, PLAIN_ROUTE, prompts)
    shared.require_same("the best domains", winners, plain_winners)
    against = "{:.2f} against {:.2f} ms".format
    results = [
        Result("`route` against plain SQL", against(ours, plain), plain / ours, at_least=5),
        Result("ten times the vocabulary", against(large, ours), large / ours, at_most=1.5),
    ]
    topics = len({row["topic"] for row in rows})
    print_results(f"Routing a prompt of 50 words among {topics} domains", results)
