"""The work and the bytes that fall to the coordinator of Citus, where that is installed."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from bench.common import (
    Connection,
    Result,
    Server,
    load_table,
    megabytes,
    print_results,
    print_table,
    read_rows,
    scalar,
    start_server,
)
from bench.speed import shared
from bench.speed._relay import RELAY_PORT, relay

SETTINGS = ("shared_preload_libraries = citus", "citus.shard_count = 4", shared.ONE_PROCESS)
COPIES = (2, 6)

CHAIN = {
    "`filter`": "filter('{}', 'good', presets => '{{any_language}}')",
    "`dedup`": "dedup('good', 'once')",
    "`decontaminate`": "decontaminate('once', 'target', 'clean')",
    "`uce_filter`": "uce_filter('clean', 'target', 'relevant', keep => 0.2)",
}
OTHERS = {
    "`redact`": "redact('{}', 'redacted')",
    "`sample`": "sample('{}', 'drawn', keep => 0.5)",
    "near-duplicates": "dedup('{}', 'unlike', similarity => 0.8)",
    "`dedup_lines`": "dedup_lines('{}', 'trimmed')",
}
JOBS = {name: f"SELECT digest FROM curate.{call}" for name, call in (CHAIN | OTHERS).items()} | {
    "`uce_agg`": shared.UCE_AGG
}


@dataclass(frozen=True)
class Cost:
    """Clock ticks of the coordinator's processor and of all nodes', and bytes to and from it."""

    coordinator: int
    cluster: int
    sent: int

    def __sub__(self, other: "Cost") -> "Cost":
        return Cost(
            self.coordinator - other.coordinator,
            self.cluster - other.cluster,
            self.sent - other.sent,
        )


def ticks(server: Server) -> int:
    """Add up the user and system time of a server's processes, living and ended."""
    main = (server.folder / "data" / "postmaster.pid").read_text().split()[0]
    while True:
        children = Path(f"/proc/{main}/task/{main}/children").read_text().split()
        try:
            states = [Path(f"/proc/{pid}/stat").read_text() for pid in (main, *children)]
        except (FileNotFoundError, ProcessLookupError):
            continue  # One has just ended, and its time has gone to its parent.
        return sum(int(n) for state in states for n in state.rpartition(")")[2].split()[11:15])


def join_nodes(db: Connection, nodes: list[Server]) -> None:
    """Make a cluster whose coordinator alone reaches the workers through their relays."""
    for node in nodes:
        with node.connect() as each:
            each.execute("DROP EXTENSION pg_curate; CREATE EXTENSION citus")
    db.execute("SELECT citus_set_coordinator_host(%s, 5432)", [str(nodes[0].folder)])
    for worker in nodes[1:]:
        db.execute("SELECT citus_add_node(%s, 5432)", [str(worker.folder)])
    db.execute("CREATE EXTENSION pg_curate")
    db.execute(f"""INSERT INTO pg_dist_poolinfo
                   SELECT nodeid, 'port={RELAY_PORT}' FROM pg_dist_node WHERE groupid > 0""")


def measure(db: Connection, copies: int, meter: Callable[[], Cost]) -> dict[str, Cost]:
    """Run the jobs on copies of "docs". On the smaller table, one server must agree."""
    shared.copy_tenfold(db, "docs", "here", range(copies))
    db.execute("CREATE TABLE spread (LIKE here INCLUDING ALL)")
    db.execute("SELECT create_distributed_table('spread', 'id')")
    db.execute("INSERT INTO spread TABLE here; ANALYZE spread")
    costs, answers = {}, {}
    with db.transaction(force_rollback=True):
        for name, query in JOBS.items():
            before = meter()
            answers[name] = scalar(db, query.format("spread"))
            costs[name] = meter() - before
    if copies == COPIES[0]:
        with db.transaction(force_rollback=True):
            for name, query in JOBS.items():
                shared.require_same(name, answers[name], scalar(db, query.format("here")))
    db.execute("DROP TABLE here, spread")
    return costs


def main(quick: bool) -> None:
    with start_server() as plain, plain.connect() as db:
        if not scalar(db, "SELECT count(*) FROM pg_available_extensions WHERE name = 'citus'"):
            print("\nCitus is not installed, so its benchmark is skipped.")
            return
    rows = read_rows("corpora/dclm")[:: 50 if quick else 1]
    traffic: list[int] = []
    with ExitStack() as stack:
        nodes = [stack.enter_context(start_server(*SETTINGS)) for _ in range(3)]
        for worker in nodes[1:]:
            stack.enter_context(relay(worker, traffic))
        db = stack.enter_context(nodes[0].connect())
        join_nodes(db, nodes)
        shared.load_target(db)
        load_table(db, "docs", rows)

        def meter() -> Cost:
            each = [ticks(node) for node in nodes]
            return Cost(each[0], sum(each), sum(traffic))

        small, large = (measure(db, copies, meter) for copies in COPIES)

    size, more = megabytes(rows), COPIES[1] - COPIES[0]
    added = {name: large[name].sent - small[name].sent for name in JOBS}
    print_table(
        f"The coordinator of two workers, with {COPIES[1] * size:.0f} MB of web text",
        ["Job", "Its share of processor time", "MB", "Bytes for an added row"],
        (
            [
                name,
                f"{cost.coordinator / max(cost.cluster, 1):.0%}",
                f"{cost.sent / 1e6:.2f}",
                f"{added[name] / (more * len(rows)):.0f}",
            ]
            for name, cost in large.items()
        ),
    )
    sent = sum(added[name] for name in CHAIN) / 1e6
    what = f"{', '.join(CHAIN)}: added bytes, as a share of the added text"
    result = Result(what, f"{sent:.2f} MB", sent / (more * size), at_most=0.02, style="{:.2%}")
    print_results(f"From {COPIES[0]} copies of the text to {COPIES[1]}", [result])
