"""Two postgres_fdw shards against one, and the bytes that cross to the coordinator."""

from collections.abc import Iterator
from contextlib import ExitStack

from psycopg import sql

from bench.common import (
    Connection,
    Result,
    Server,
    best_time,
    in_turns,
    load_table,
    megabytes,
    print_results,
    read_rows,
    scalar,
    start_server,
)
from bench.speed import shared
from bench.speed._relay import RELAY_PORT, relay
from bench.speed.shared import time_ratio

SHARDED_UCE = """
    SELECT curate.uce(curate.sum(imprint)) FROM (
        SELECT curate.imprint_agg(text, (SELECT words FROM target_words)) AS imprint
        FROM {} GROUP BY shard
    ) AS shards
"""
JOBS = {
    "sharded UCE": (SHARDED_UCE, 3),
    "passages": (shared.PASSAGES, 2),
}

CHAIN = """
    SELECT curate.dedup('on_two', 'once');
    SELECT curate.decontaminate('once', 'target', 'clean');
    SELECT curate.uce_filter('clean', 'target', 'relevant', keep => 0.4, unit => 'document',
                             method => '{}');
    SELECT curate.sample('relevant', 'drawn', keep => 0.5)
"""


def add_server(db: Connection, name: str, server: Server) -> None:
    statements = f"""
        CREATE SERVER {name} FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
            host {{}}, port '{RELAY_PORT}', dbname 'postgres',
            extensions 'pg_curate', async_capable 'true', fetch_size '10000');
        CREATE USER MAPPING FOR CURRENT_USER SERVER {name} OPTIONS (user 'postgres')
    """
    db.execute(sql.SQL(statements).format(str(server.folder)))


def spread(db: Connection, table: str, shards: list[Server]) -> None:
    """Deal ten copies of the shards' "docs" among them, as the partitions of one table."""
    db.execute(f"CREATE TABLE {table} (id bigint, text text, shard int) PARTITION BY LIST (shard)")
    for number, shard in enumerate(shards):
        with shard.connect() as remote:
            shared.copy_tenfold(remote, "docs", table, range(number, 10, len(shards)))
            remote.execute(f"ALTER TABLE {table} ADD shard int DEFAULT {number}")
        db.execute(f"""
            CREATE FOREIGN TABLE {table}_{number} PARTITION OF {table} FOR VALUES IN ({number})
            SERVER shard_{number} OPTIONS (table_name '{table}')
        """)
    # Without statistics, the planner would fetch the text and aggregate it here.
    db.execute(f"ANALYZE {table}")


def measure(
    db: Connection, name: str, query: str, turns: int, traffic: list[int], size: float
) -> Iterator[Result]:
    answers = []

    def reset() -> None:
        shared.drop_result(db)
        traffic.clear()

    def time_on(table: str) -> float:
        return best_time(lambda: answers.append(scalar(db, query.format(table))), 1, reset)

    one, two = in_turns([lambda: time_on("on_one"), lambda: time_on("on_two")], turns)
    sent = sum(traffic) / 1e6
    shared.require_same(name, *answers)
    yield time_ratio(f"{name}: one shard against two", one, two, at_least=1.6)
    what = f"{name}: bytes sent, as a share of the text"
    yield Result(what, f"{sent:.1f} MB", sent / size, at_most=0.1, style="{:.1%}")


def measure_chain(db: Connection, method: str, traffic: list[int], size: float) -> Result:
    traffic.clear()
    with db.transaction(force_rollback=True):
        db.execute(CHAIN.format(method))
    sent = sum(traffic) / 1e6
    what = f"`dedup`, `decontaminate`, `{method}` documents and `sample`: bytes sent"
    return Result(what, f"{sent:.1f} MB", sent / size, at_most=0.25, style="{:.1%}")


def main(quick: bool) -> None:
    rows = read_rows("corpora/dclm")[:: 50 if quick else 1]
    size = 10 * megabytes(rows)
    traffic: list[int] = []
    with ExitStack() as stack:
        coordinator, *shards = (
            stack.enter_context(start_server(shared.ONE_PROCESS)) for _ in range(3)
        )
        db = stack.enter_context(coordinator.connect())
        db.execute("CREATE EXTENSION postgres_fdw; SET enable_partitionwise_aggregate = on")
        shared.load_target(db)
        for number, shard in enumerate(shards):
            stack.enter_context(relay(shard, traffic))
            add_server(db, f"shard_{number}", shard)
            with shard.connect() as remote:
                load_table(remote, "docs", rows)
        spread(db, "on_one", shards[:1])
        spread(db, "on_two", shards)
        results = [r for name, job in JOBS.items() for r in measure(db, name, *job, traffic, size)]
        results += [measure_chain(db, method, traffic, size) for method in ("priced", "greedy")]
    print_results(f"{size:.0f} MB of web text on shards of one process each", results)
