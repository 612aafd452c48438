"""pg-curate tokens."""

import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pg_curate.tokens import count
from pg_curate.tokens.tokenizer import Tokenizer
from support import small_tokenizer

TOKENS = ("tokens", "docs", "--tokenizer", "model")


@pytest.fixture
def tokenizer(command):
    return small_tokenizer.save()


@pytest.fixture
def docs(db):
    db.execute("CREATE TABLE docs (id integer, text text)")
    small_tokenizer.fill(db, random.Random(0), "docs", 30)


def wrong_counts(db, tokenizer, query="SELECT text, tokens FROM docs"):
    rows = db.execute(query).fetchall()
    assert rows
    return [
        row for row in rows if row[1] != (None if row[0] is None else len(tokenizer.encode(row[0])))
    ]


@pytest.mark.parametrize("partitioned", [False, True])
def test_every_row_gets_its_count(command, db, tokenizer, monkeypatch, partitioned):
    monkeypatch.setattr(count, "_PAGES", 2)
    db.execute(
        f"CREATE TABLE docs (id integer, text text) {'PARTITION BY HASH (id)' * partitioned}"
    )
    for n in range(3 * partitioned):
        db.execute(
            f"CREATE TABLE p{n} PARTITION OF docs FOR VALUES WITH (MODULUS 3, REMAINDER {n})"
        )
    small_tokenizer.fill(db, random.Random(1), "docs", 2000)
    db.execute("INSERT INTO docs VALUES (NULL, 'beta'), (1, 'a repeated key'), (2, NULL), (3, '')")
    said = command(*TOKENS)
    (total,) = db.execute("SELECT sum(tokens) FROM docs").fetchone()
    assert said == f"counted the tokens of 2,003 rows; docs has {total:,} tokens in all\n"
    assert wrong_counts(db, tokenizer) == []


def test_fills_only_null_and_warns_of_other_counts(command, db, docs, tokenizer):
    command(*TOKENS)
    db.execute("INSERT INTO docs VALUES (30, 'alpha beta')")
    assert command(*TOKENS).startswith("counted the tokens of 1 row;")
    db.execute("UPDATE docs SET tokens = 999 WHERE id = 3")
    assert "1 of 31 earlier counts" in command(*TOKENS)
    assert [tokens for _, tokens in wrong_counts(db, tokenizer)] == [999]
    assert "warning" not in command(*TOKENS, "--recount")
    assert wrong_counts(db, tokenizer) == []


def test_a_text_that_is_edited_meanwhile_gets_no_stale_count(
    command, db, docs, tokenizer, monkeypatch
):
    write = count._Counter._write

    def edit_then_write(self, counts):
        db.execute("UPDATE docs SET text = repeat('gamma ', 99) WHERE id = 5")
        return write(self, counts)

    with monkeypatch.context() as patch:
        patch.setattr(count._Counter, "_write", edit_then_write)
        assert "1 row changed meanwhile" in command(*TOKENS)
    assert wrong_counts(db, tokenizer) == [("gamma " * 99, None)]
    command(*TOKENS)
    assert wrong_counts(db, tokenizer) == []


def test_a_table_whose_partitions_are_on_another_server(command, db, server, tokenizer):
    db.execute(f"""
        CREATE EXTENSION postgres_fdw;
        CREATE SERVER shard FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '{server.folder}', dbname '{db.info.dbname}');
        CREATE USER MAPPING FOR CURRENT_USER SERVER shard OPTIONS (user '{db.info.user}');
        CREATE TABLE docs (id integer, text text, tokens integer) PARTITION BY HASH (id)""")
    for n in range(2):
        db.execute(f"""
            CREATE TABLE far{n} (LIKE docs);
            CREATE FOREIGN TABLE p{n} PARTITION OF docs FOR VALUES WITH (MODULUS 2, REMAINDER {n})
                SERVER shard OPTIONS (table_name 'far{n}')""")
    small_tokenizer.fill(db, random.Random(2), "docs", 300)
    assert command(*TOKENS).startswith("counted the tokens of 300 rows")
    assert wrong_counts(db, tokenizer) == []
    assert "exported 300 rows" in command("export", "docs", "a.bin", *TOKENS[2:])


def test_an_output_has_only_its_own_rows_counted(command, db, docs, table, tokenizer, monkeypatch):
    monkeypatch.setattr(count, "_PAGES", 1)
    db.execute("TRUNCATE docs")
    small_tokenizer.fill(db, random.Random(3), "docs", 300)
    db.execute("""SELECT curate.dedup('docs', 'single');
                  SELECT curate.sample('single', 'half', keep => 0.5);
                  CREATE VIEW own AS SELECT id + 1 AS id, text FROM half;
                  SELECT curate.dedup('own', 'last')""")
    assert "own is not a table or an output" in command.fails("tokens", "last", *TOKENS[2:])
    said = command("tokens", "half", *TOKENS[2:])
    counted = [row for row in table(columns="id, tokens") if row[1] is not None]
    assert [(key,) for key, _ in counted] == table("half", "id")
    assert f"half has {sum(tokens for _, tokens in counted):,} tokens in all" in said
    assert "got no count" not in said
    assert wrong_counts(db, tokenizer, "SELECT text, tokens FROM docs WHERE tokens >= 0") == []


def test_the_total_of_an_edited_output_is_called_its_tables(command, db, tokenizer):
    text = "plants need light, says someone@example.com"
    db.execute("CREATE TABLE docs (id integer PRIMARY KEY, text text)")
    db.execute("INSERT INTO docs VALUES (1, %s)", [text])
    db.execute("SELECT curate.redact('docs', 'safe'); SELECT curate.dedup('safe', 'last')")
    total = (
        f"last keeps have {len(tokenizer.encode(text))} tokens in docs, before the edits of redact"
    )
    assert total in command("tokens", "last", *TOKENS[2:])


def test_the_clients_time_trips_no_timeout_of_the_server(command, docs, tokenizer, monkeypatch):
    write = count._Counter._write
    monkeypatch.setattr(count._Counter, "_write", lambda *a: time.sleep(0.8) or write(*a))
    monkeypatch.setenv("PGOPTIONS", "-c idle_in_transaction_session_timeout=500")
    assert command(*TOKENS).startswith("counted the tokens of 30 rows")


def test_a_long_document_takes_little_memory(command, db, table, tokenizer):
    db.execute("CREATE TABLE docs AS SELECT repeat('plants need light\n', 250000) AS text")
    assert command.peak_megabytes(*TOKENS) < 300  # Whole, it takes twice that.
    assert table(columns="tokens") == [(250_000 * len(tokenizer.encode("plants need light\n")),)]


def test_awkward_names_and_a_file(command, db, tokenizer):
    db.execute("""CREATE TABLE "100%" AS SELECT 'alpha beta'::varchar AS "{a} %s" """)
    names = "--column", 'n"%s', "--text-column", "{a} %s"
    command("tokens", '"100%"', "--tokenizer", "model/tokenizer.json", *names)
    assert wrong_counts(db, tokenizer, 'TABLE "100%"') == []


def test_special_tokens_in_a_text(command, db, table, tokenizer):
    db.execute("CREATE TABLE docs AS SELECT '<|end|>' AS text")
    command(*TOKENS)
    command(*TOKENS, "--column", "split", "--split-special-tokens")
    assert table(columns="tokens, split") == [(1, len("<|end|>"))]


def test_bad_input_changes_nothing(command, db, docs, table, tokenizer):
    db.execute("CREATE VIEW seen AS TABLE docs")
    Path("empty").mkdir()
    before = table()
    for arguments, message in [
        (("seen", "--tokenizer", "model"), "seen is not a table"),
        (("docs", "--tokenizer", "empty"), "empty has no tokenizer.json"),
        (("docs", "--tokenizer", "model/tokenizer_config.json"), "is not a tokenizer.json"),
        (("docs", "--tokenizer", "./no/such/folder"), "is no file or folder"),
        ((*TOKENS[1:], "--column", "text"), "is text, not integer"),
        ((*TOKENS[1:], "--column", "x" * 64), "1 to 63 bytes"),
        ((*TOKENS[1:], "--text-column", "id"), "is integer, not text"),
    ]:
        assert message in command.fails("tokens", *arguments)
    assert table() == before


@pytest.mark.parametrize(("absent", "error"), [("torch", ""), ("tokenizers", "pg_curate[tokens]")])
def test_needs_tokenizers_and_no_pytorch(docs, tokenizer, absent, error):
    script = (
        f"import sys; sys.modules.update({absent}=None, transformers=None);"
        "from pg_curate.cli import main; sys.exit(main())"
    )
    for arguments in TOKENS, ("export", "docs", "a.bin", *TOKENS[2:]):
        done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)
        assert done.returncode == bool(error)
        assert error in done.stderr.decode()


def test_a_name_on_the_hub():
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download("openai-community/gpt2", "tokenizer.json")
    except (OSError, hub.errors.EntryNotFoundError):
        pytest.skip("needs the Hugging Face hub")
    gpt2 = Tokenizer("openai-community/gpt2")
    assert list(gpt2.encode(["Hello world"])[0].ids) == [15496, 995]
    assert (gpt2.start_id, gpt2.end_id) == (None, 50256)
