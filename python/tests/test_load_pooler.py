"""Loading through PgBouncer, which gives each transaction whichever connection is free."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from psycopg.conninfo import make_conninfo

from support.server import ROOT

UNPACKED = ROOT / "build/packages"
SETTINGS = """
[databases]
* = host={server} port=5432 user=postgres
[pgbouncer]
listen_addr =
listen_port = 6432
unix_socket_dir = {folder}
auth_type = any
pool_mode = transaction
server_round_robin = 1
default_pool_size = {size}
query_wait_timeout = 60
"""


@pytest.fixture
def pool_size():
    return 2


@pytest.fixture
def pooled(server, db, pool_size):
    """The option that connects to the test's database through a PgBouncer of its own."""
    program = shutil.which("pgbouncer", path=f"{UNPACKED}/usr/sbin:/usr/sbin:{os.environ['PATH']}")
    if program is None:
        pytest.skip("needs PgBouncer, which scripts/setup test unpacks")
    libraries = ":".join(map(str, UNPACKED.glob("**/lib/*-linux-*")))
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "pgbouncer.ini")
        settings.write_text(SETTINGS.format(server=server.folder, folder=folder, size=pool_size))
        shutil.chown(folder, server.folder.owner())
        as_owner = ["--user", server.folder.owner()] if os.geteuid() == 0 else []
        environment = {"LD_LIBRARY_PATH": libraries} if libraries else {}
        with subprocess.Popen([program, *as_owner, settings], env=environment) as pooler:
            try:
                while not Path(folder, ".s.PGSQL.6432").exists():
                    assert pooler.poll() is None
                    time.sleep(0.02)
                yield "--dsn=" + make_conninfo(host=folder, port=6432, dbname=db.info.dbname)
            finally:
                pooler.kill()


def folder_of_ten(write, name):
    for number in range(10):
        write(f"{name}/{number}.jsonl", [{"text": f"{name}{number}"}])
    return name


@pytest.mark.parametrize(("pool_size", "jobs"), [(1, 1), (2, 1), (2, 2)])
def test_loads_again_and_leaves_no_lock(command, write, db, table, pooled, jobs):
    for name in "aab":
        command("load", "docs", folder_of_ten(write, name), pooled, "--jobs", jobs)
    texts = [f"{name}{number}" for name in "ab" for number in range(10)]
    assert table(columns="id, text") == list(enumerate(texts, 1))
    assert db.execute("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'").fetchone() == (
        0,
    )


def test_loads_at_once_share_a_small_pool(command, write, table, pooled):
    a, b = (folder_of_ten(write, name) for name in "ab")
    calls = [(a,), (b, "--jobs", 2), (a, b)]
    processes = [command.start("load", "docs", pooled, *call) for call in calls]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert table(columns="count(*), count(DISTINCT text), max(id)") == [(20, 20, 20)]


def test_loads_losses_again(command, write, db, table, pooled):
    command("load", "docs", write("a.txt", "a"), pooled)
    db.execute("SELECT curate.create_loss_table('docs', 'losses')")
    for step in range(8):
        write(f"logs/{step}.jsonl", [{"run": "r", "step": step, "id": 1, "loss": 1}])
        command("load-losses", "losses", "logs", pooled)
    assert table("losses", "step") == [(step,) for step in range(8)]
