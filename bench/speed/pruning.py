"""The prune rule over millions of losses, beside the least that PostgreSQL needs for the job."""

from bench.common import Connection, best_time, print_results, start_server
from bench.speed.shared import time_queries, time_ratio

WINDOW = "SELECT sum(value) FROM (SELECT {} OVER () AS value FROM {}_losses) AS ranked"
KEEP_PROBABILITY = "curate.keep_probability(loss, 0.5)"
PRUNE = "SELECT curate.prune('{0}', '{0}_losses', 'result', quantile => 0.5)"


def make_facts(db: Connection, table: str, rows: int) -> None:
    """Make a corpus of short facts, and one step of seeded, exponentially spread losses."""
    db.execute(f"""
        CREATE TABLE {table} (id bigint, text text);
        INSERT INTO {table} SELECT n, md5(n::text) FROM generate_series(1, {rows}) AS n;
        ALTER TABLE {table} ADD PRIMARY KEY (id);
        SELECT curate.create_loss_table('{table}', '{table}_losses'), setseed(0);
        INSERT INTO {table}_losses (run, step, id, loss, tokens, text_hash)
        SELECT 'run', 1, id, -5 * ln(1 - random()), 8, curate.text_hash(text) FROM {table}
    """)
    db.execute(f"VACUUM ANALYZE {table}, {table}_losses")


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
    rows = 30_000 if quick else 3_000_000
    with start_server("autovacuum = off") as server, server.connect() as db:
        make_facts(db, "tenth", rows // 10)
        make_facts(db, "facts", rows)
        windows = [WINDOW.format(call, "facts") for call in ("count(*)", "max(loss)")]
        windows += [WINDOW.format(KEEP_PROBABILITY, table) for table in ("tenth", "facts")]
        count, highest, window_tenth, window = time_queries(db, windows, 7)
        prune_tenth, prune = time_queries(db, map(PRUNE.format, ("tenth", "facts")), 2)
        insert = time_insert(db, 2)
    results = [
        time_ratio("`keep_probability` against `count(*) OVER ()`", window, count, at_most=1.5),
        time_ratio("`keep_probability` against `max(loss) OVER ()`", window, highest),
        time_ratio("`keep_probability`: all against a tenth", window, window_tenth, at_most=12),
        time_ratio("`prune` against `INSERT ... SELECT`", prune, insert, at_most=2),
        time_ratio("`prune`: all against a tenth", prune, prune_tenth, at_most=12),
    ]
    print_results(f"Pruning by {rows:,} losses", results)
