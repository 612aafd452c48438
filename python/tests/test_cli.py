"""What all commands share: connecting, failing, and doing without PyTorch."""

import fcntl
import os
import pty
import struct
import subprocess
import sys
import termios
from contextlib import suppress

import pytest

import pg_curate
from pg_curate import cli


@pytest.mark.parametrize("place", [0, 3])
def test_dsn_goes_before_or_after_the_command(command, write, dsn, monkeypatch, table, place):
    monkeypatch.setenv("PGDATABASE", "absent")
    args = ["load", "docs", write("a.txt", "a")]
    assert 'database "absent" does not exist' in command.fails(*args)
    command(*args[:place], "--dsn", dsn, *args[place:])
    assert table() == [(1, "a", {})]


def test_needs_no_superuser(command, write, db, monkeypatch):
    role = f"{db.info.dbname}_user"
    db.execute(f"CREATE ROLE {role} LOGIN; CREATE SCHEMA own AUTHORIZATION {role}")
    monkeypatch.setenv("PGUSER", role)
    command("load", "own.docs", write("a.txt", "a"), "--dsn", db.info.dbname)
    command("export", "own.docs", "out.jsonl")
    query = "SELECT tablename, tableowner FROM pg_tables WHERE schemaname = 'own' ORDER BY 1"
    assert db.execute(query).fetchall() == [("docs", role), ("docs_loads", role)]


@pytest.mark.parametrize(
    "args", ["", "load docs", "load t a --jobs 0", "load t a --set x", "load t a --encoding rot13"]
)
def test_a_wrong_call_gets_one_line(capsys, args):
    with pytest.raises(SystemExit, match="2"):
        cli.main(args.split())
    assert capsys.readouterr().err.count("\n") == 1


def test_shows_progress_only_on_a_terminal(command, write):
    assert "loading" not in command("load", "quiet", write("a.txt", "a"))
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    process = command.start("load", "docs", "a.txt", stderr=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(1024):
            shown += chunk
    assert process.wait() == 0
    assert b"loading" in shown


def test_works_without_pytorch(command, write, db, table):
    def run(*args):
        script = (
            "import sys; sys.modules.update(torch=None, transformers=None);"
            "from pg_curate.cli import main; sys.exit(main())"
        )
        return subprocess.run([sys.executable, "-c", script, *args], capture_output=True, text=True)

    assert run("load", "docs", write("a.txt", "a")).returncode == 0
    assert run("export", "docs", "out.parquet").returncode == 0
    failed = run("score", "docs", "--losses", "l", "--run", "r", "--model", "m")
    assert failed.returncode == 1
    assert failed.stderr.endswith("pip install 'pg_curate[training]'\n")


def test_every_public_name_imports():
    pytest.importorskip("transformers")
    assert [getattr(pg_curate, name).__name__ for name in pg_curate.__all__] == pg_curate.__all__


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["load", "a.jsonl", "b.jsonl"], "name the table first"),
        (["load-losses", "a.jsonl", "b.jsonl"], "name the table first"),
        (["load-classifier", "a.ftz", "model"], "name the table first"),
        (["report", "docs", "a.jsonl"], "must end in .html"),
    ],
)
def test_a_file_in_the_wrong_place(command, write, capsys, args, message):
    write("a.jsonl", [{"text": "a"}])
    with pytest.raises(SystemExit):
        command(*args)
    assert message in capsys.readouterr().err
