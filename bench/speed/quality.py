"""What the filter, the router and mixtures achieve on held-out text."""

from collections.abc import Iterator

from bench.common import (
    Connection,
    Result,
    load_table,
    print_results,
    read_rows,
    scalar,
    split_targets,
    start_server,
)

BITS = "{:.3f}"
PROMPTS = 1500

FILTER = "uce_filter('docs', 'target_words', 'result', keep => 0.2, unit => '{}', method => '{}')"
SELECTIONS = [
    ("random documents", "sample('docs', 'result', keep => 0.2)", None),
    ("`one_shot` documents", FILTER.format("document", "one_shot"), None),
    ("`greedy` documents", FILTER.format("document", "greedy"), 11.02),
    ("`priced` documents", FILTER.format("document", "priced"), 11.02),
    ("`one_shot` lines", FILTER.format("line", "one_shot"), None),
    ("`priced` lines", FILTER.format("line", "priced"), 10.87),
    ("`greedy` lines", FILTER.format("line", "greedy"), 10.87),
    ("passages", FILTER.format("passage", "priced"), 10.95),
]

MOST_GAPS = {"passages": 3500}

# Removed stretches that have kept text on both sides.
GAPS = r"""
    SELECT count(*) FROM result_decisions JOIN docs USING (id), unnest(removed_lines) AS lines
    WHERE kept AND lower(lines) > 1
      AND upper(lines) <= cardinality(string_to_array(rtrim(text, E'\n'), E'\n'))
"""

WEIGHTS = {
    "`mixture`": "SELECT name, weight FROM curate.mixture('topics', 'target_words')",
    "equal weights": "SELECT name, 1.0::float8 FROM topics",
    "weights by size": "SELECT name, curate.total_words(words)::float8 FROM topics",
    "the best single topic": """
        SELECT name, 1.0::float8 FROM topics
        ORDER BY curate.uce(words, (SELECT words FROM held_out_words)) LIMIT 1
    """,
}

# The share of its documents that each third of the topics keeps. Some topics are easier to
# recognise than others, so every third takes a turn at every size.
EQUAL = [[1, 1, 1]]
UNEQUAL = [[1, 0.1, 0.02], [0.1, 0.02, 1], [0.02, 1, 0.1]]

DOMAINS = """
    CREATE TABLE domains AS SELECT topic AS name, curate.unigram_agg(text) AS words
    FROM training WHERE place <= (ARRAY{})[number % 3 + 1] GROUP BY topic
"""
ROUTED_RIGHT = """
    SELECT count(*) FROM prompts
    WHERE topic = (SELECT name FROM curate.route(prompt, 'domains', %s) LIMIT 1)
"""


def held_out_uce(db: Connection, relation: str) -> tuple[str, float]:
    """Return the size of a relation in words, for printing, and its UCE on the held-out rows."""
    query = f"""
        SELECT corpus_words, uce FROM curate.uce_stats(
            (SELECT curate.imprint_agg(text, (SELECT words FROM held_out_words)) FROM {relation}))
    """
    [(words, uce)] = db.execute(query)
    return f"{words:,} words", uce


def try_selection(db: Connection, call: str) -> tuple[str, float]:
    with db.transaction(force_rollback=True):
        db.execute(f"SELECT curate.{call}")
        return held_out_uce(db, "result")


def filter_trial(db: Connection) -> Iterator[Result]:
    yield Result("the whole corpus", *held_out_uce(db, "docs"), style=BITS)
    for name, call, goal in SELECTIONS:
        with db.transaction(force_rollback=True):
            db.execute(f"SELECT curate.{call}")
            size, uce = held_out_uce(db, "result")
            gaps = scalar(db, GAPS) if "uce_filter" in call else 0
        yield Result(name, size, uce, at_most=goal, style=BITS)
        if gaps:
            what = f"{name}: gaps inside documents"
            yield Result(what, size, gaps, at_most=MOST_GAPS.get(name), style="{:,.0f}")


def mixture_trial(db: Connection) -> Iterator[Result]:
    db.execute("""
        CREATE TABLE topics AS
        SELECT topic AS name, curate.unigram_agg(text, 'simple') AS words FROM docs GROUP BY topic
    """)
    # UCE depends on size, so every blend gets a budget that any one topic could fill alone.
    budget = scalar(db, "SELECT min(curate.total_words(words)) FROM topics")
    scores = {}
    for name, query in WEIGHTS.items():
        db.execute(f"DROP TABLE IF EXISTS weights; CREATE TABLE weights (name, weight) AS {query}")
        call = f"""sample('docs', 'result', keep_words => {budget}, group_by => 'topic',
                          weights => 'weights', seed => {{}})"""
        scores[name] = sum(try_selection(db, call.format(seed))[1] for seed in range(5)) / 5
    best_other = min(uce for name, uce in scores.items() if name != "`mixture`")
    for name, uce in scores.items():
        goal = best_other if name == "`mixture`" else None
        yield Result(name, f"{budget:,} words", uce, at_most=goal, style=BITS)


def routing_trial(db: Connection, prompts: int) -> Iterator[Result]:
    db.execute(f"""
        CREATE TABLE prompts AS
        SELECT id, topic, array_to_string((curate.words(text))[:50], ' ') AS prompt
        FROM docs ORDER BY id LIMIT {prompts};

        CREATE VIEW training AS
        SELECT topic, text, dense_rank() OVER (ORDER BY topic) AS number,
               percent_rank() OVER (PARTITION BY topic ORDER BY id) AS place
        FROM docs WHERE id > (SELECT max(id) FROM prompts)
    """)
    for sizes, cuts, goal in ("equal", EQUAL, 0.57), ("unequal", UNEQUAL, 0.36):
        right = {"pooled": 0, "floor": 0}
        for shares in cuts:
            with db.transaction(force_rollback=True):
                db.execute(DOMAINS.format(shares))
                for smoothing in right:
                    right[smoothing] += scalar(db, ROUTED_RIGHT, smoothing)
        tries = prompts * len(cuts)
        for smoothing, count in right.items():
            yield Result(
                f"`{smoothing}`, {sizes} domains",
                f"{count:,} of {tries:,}",
                count / tries,
                at_least=goal if smoothing == "pooled" else None,
                style="{:.1%}",
            )


def main(quick: bool) -> None:
    stride = 10 if quick else 1
    with start_server() as server, server.connect() as db:
        load_table(db, "docs", read_rows("corpora/dclm")[::stride], {"topic": "text"})
        for name, rows in zip(("target", "held_out"), split_targets(), strict=True):
            load_table(db, name, rows)
            db.execute(f"""
                CREATE TABLE {name}_words AS
                SELECT curate.unigram_agg(text, 'simple') AS words FROM {name}
            """)
        print_results("Held-out UCE of a fifth of the words, in bits", filter_trial(db))
        print_results("Held-out UCE of mixtures of topics, in bits", mixture_trial(db))
        print_results("Prompts routed to their own topic", routing_trial(db, PROMPTS // stride))
