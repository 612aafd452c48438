"""Finding facts, and prune and focus on a million losses, beside plain SQL."""

from bench.common import (
    Connection,
    Result,
    best_time,
    load_table,
    megabytes,
    print_results,
    read_rows,
    renumber,
    start_server,
)
from bench.speed.shared import ONE_PROCESS, time_queries, time_ratio

WINDOW = "SELECT sum(value) FROM (SELECT {} OVER () AS value FROM {}_losses) AS ranked"
KEEP_PROBABILITY = "curate.keep_probability(loss, 0.5)"
PRUNE = "SELECT curate.prune('{}', '{}', 'result', quantile => 0.5)"
PRUNE_ONCE = "SELECT curate.prune('{}', '{}', 'result', capacity => 1000)"
FOCUS = "SELECT curate.focus('{}', '{}', 'result', progress => 0.5)"
PRUNE_SPANS = """SELECT curate.prune('prose', '{}', 'result', quantile => 0.5, method => 'head',
                                     first_step => 10)"""
FIND_FACTS = "SELECT sum(cardinality(curate.find_facts(text))) FROM prose"
# Only the first step of the rule: capitalised words and numbers.
FIND_BY_PATTERN = r"SELECT count(*) FROM prose, regexp_matches(text, '\m[[:upper:]\d]\w*', 'g')"


def make_facts(db: Connection, table: str, rows: int) -> None:
    """Make a corpus of short facts, and one step of seeded, exponentially spread losses."""
    db.execute(f"""
        CREATE TABLE {table} (id bigint, text text);
        INSERT INTO {table} SELECT n, md5(n::text) FROM generate_series(1, {rows}) AS n;
        ALTER TABLE {table} ADD PRIMARY KEY (id);
        SELECT curate.create_loss_table('{table}', '{table}_losses'), setseed(0);
        INSERT INTO {table}_losses (run, step, id, loss, tokens, text_hash, correct)
        SELECT 'run', 1, id, -5 * ln(1 - random()), 8, curate.text_hash(text), id % 5 = 0
        FROM {table}
    """)
    db.execute(f"VACUUM ANALYZE {table}, {table}_losses")


def add_history(db: Connection, losses: str, table: str) -> None:
    """Make a loss table in which the one step of another is the last of ten."""
    db.execute(f"""
        CREATE TABLE {table} (LIKE {losses} INCLUDING ALL);
        INSERT INTO {table} SELECT run, step - back, id, span, loss, tokens, text_hash, correct
        FROM generate_series(9, 0, -1) AS back, {losses} ORDER BY 2, id
    """)
    db.execute(f"VACUUM ANALYZE {table}")


def time_prose(db: Connection, quick: bool) -> list[Result]:
    rows = renumber(read_rows("corpora/wikipedia") * (1 if quick else 10))
    load_table(db, "prose", rows)
    db.execute("""
        SELECT curate.create_loss_table('prose', 'spans'), setseed(0);
        INSERT INTO spans
        SELECT 'run', 10, id, span, random(), 4, curate.text_hash(text), random() < 0.2
        FROM prose, unnest(curate.find_facts(text)) AS span
    """)
    db.execute("VACUUM ANALYZE spans")
    add_history(db, "spans", "span_history")
    queries = [*map(PRUNE_SPANS.format, ("spans", "span_history")), FOCUS.format("prose", "spans")]
    one, ten, focus = time_queries(db, queries, 3)
    db.execute(f"SET {ONE_PROCESS}")
    found, pattern = time_queries(db, [FIND_FACTS, FIND_BY_PATTERN], 3)
    size = megabytes(rows)
    return [
        Result("`find_facts`, one core", f"{size:.0f} MB", size / found, 50, style="{:.0f} MB/s"),
        time_ratio("`find_facts` against a regular expression", found, pattern),
        time_ratio("`prune` of spans with `first_step`: ten steps against one", ten, one),
        time_ratio("`focus` against `prune`, on spans", focus, one, at_most=1),
    ]


def time_insert(db: Connection, repeats: int) -> float:
    """Time copying the last decisions, in key order, to a table with the same columns and key."""
    db.execute("""
        CREATE TABLE ready AS SELECT * FROM result_decisions ORDER BY id;
        CREATE TABLE inserted (LIKE result_decisions INCLUDING ALL)
    """)
    db.execute("VACUUM ANALYZE ready")
    return best_time(
        lambda: db.execute("INSERT INTO inserted SELECT * FROM ready"),
        repeats,
        reset=lambda: db.execute("TRUNCATE inserted"),
    )


def main(quick: bool) -> None:
    rows = 30_000 if quick else 1_000_000
    with start_server("autovacuum = off") as server, server.connect() as db:
        make_facts(db, "tenth", rows // 10)
        make_facts(db, "facts", rows)
        windows = [WINDOW.format(call, "facts") for call in ("count(*)", "max(loss)")]
        windows += [WINDOW.format(KEEP_PROBABILITY, table) for table in ("tenth", "facts")]
        count, highest, window_tenth, window = time_queries(db, windows, 5)
        add_history(db, "tenth_losses", "history")
        prunes = [FOCUS.format(table, f"{table}_losses") for table in ("tenth", "facts")]
        prunes.append(PRUNE_ONCE.format("facts", "facts_losses"))
        prunes += [PRUNE.format("tenth", "history"), PRUNE.format("tenth", "tenth_losses")]
        prunes.append(PRUNE.format("facts", "facts_losses"))
        focus_tenth, focus, prune_once, history, prune_tenth, prune = time_queries(db, prunes, 2)
        insert = time_insert(db, 2)
        prose = time_prose(db, quick)
    results = [
        time_ratio("`keep_probability` against `count(*) OVER ()`", window, count, at_most=1.5),
        time_ratio("`keep_probability` against `max(loss) OVER ()`", window, highest),
        time_ratio("`keep_probability`: all against a tenth", window, window_tenth, at_most=12),
        time_ratio("`prune` against `INSERT ... SELECT`", prune, insert, at_most=2),
        time_ratio("`prune`: all against a tenth", prune, prune_tenth, at_most=12),
        time_ratio("`prune` of a tenth: ten steps against one", history, prune_tenth),
        time_ratio("`focus` against `prune`, on answers", focus, prune, at_most=1),
        time_ratio(
            "`focus` against `prune` with `capacity`, which finds copies", focus, prune_once
        ),
        time_ratio("`focus`: all against a tenth", focus, focus_tenth, at_most=12),
        *prose,
    ]
    print_results(f"Pruning by {rows:,} losses", results)
