"""pg-curate export, and loading what it wrote."""

import fcntl
import hashlib
import json
import os
import pty
import shutil
import signal
import struct
import termios
import time
from collections import Counter
from pathlib import Path

import pytest

from pg_curate.files import expand, read_records
from support.server import ROOT

FORMATS = ["jsonl", "jsonl.gz", "jsonl.zst", "parquet"]


@pytest.fixture
def docs(db):
    db.execute("""
        CREATE TABLE docs AS
        SELECT n::bigint AS id, format(E'Line %s é😀\\r\\n\\t"q" \\\\ \\u2028', n % 15) AS text,
               jsonb_build_object('n', n, 'url', 'u' || n) AS meta, 't' || n % 3 AS topic
        FROM generate_series(1, 20) n ORDER BY md5(n::text)""")


def exported(*patterns):
    return [record for path in expand(patterns) for record in read_records(path)]


@pytest.mark.parametrize("extension", FORMATS)
@pytest.mark.parametrize("key", ["bigint", "text", "uuid"])
def test_export_then_load_gives_the_same_table(command, docs, db, table, extension, key):
    value = "md5(id::text)" if key == "uuid" else "id"
    db.execute(f"""
        UPDATE docs SET text = NULL, meta = NULL WHERE id = 1;
        UPDATE docs SET text = '', meta = '{{}}' WHERE id = 2;
        UPDATE docs SET meta = '{{"topic": 0.1, "meta": {{"id": {10**25}}}}}' WHERE id = 3;
        UPDATE docs SET meta = '["a"]' WHERE id = 4;
        ALTER TABLE docs ALTER id TYPE {key} USING {value}::{key},
            ADD day date DEFAULT '2024-05-06', ADD at timestamptz DEFAULT now(),
            ADD tags text[] DEFAULT '{{a,NULL}}',
            ADD spans int4multirange DEFAULT '{{[1,3),[5,6)}}',
            ADD span int4range DEFAULT '[2,4)', ADD price numeric DEFAULT 1.25,
            ADD wait interval DEFAULT '1 day', ADD ok boolean, ADD weight real DEFAULT 0.5""")
    command("export", "docs", f"out/a.{extension}", "--shards", 3)
    command("load", "again", "out")
    assert table("again") == table("docs")


def test_a_file_without_its_manifest_keeps_ids_text_and_meta(command, docs, db, table):
    db.execute("ALTER TABLE docs DROP topic")
    command("export", "docs", "a.jsonl")
    Path("a_jsonl.manifest").unlink()
    command("load", "again", "a.jsonl")
    assert table("again") == table("docs")


def test_text_hash_is_the_servers(command, docs, table):
    command("export", "docs", "a.parquet")
    hashes = [(record["id"], record["text_hash"]) for record in exported("a.parquet")]
    assert hashes == table(columns="id, curate.text_hash(text)::text")


@pytest.mark.parametrize("extension", FORMATS)
def test_hugging_face_datasets_opens_it(command, docs, table, tmp_path, extension):
    datasets = pytest.importorskip("datasets")
    command("export", "docs", f"out/train.{extension}", "--shards", 2)
    kind = "parquet" if extension == "parquet" else "json"
    options = {"split": "train", "cache_dir": str(tmp_path / "cache")}
    by_glob = datasets.load_dataset(kind, data_files=str(tmp_path / "out/train-*"), **options)
    by_folder = datasets.load_dataset(str(tmp_path / "out"), **options)
    for dataset in by_glob, by_folder:
        assert [(row["id"], row["text"], row["meta"], row["topic"]) for row in dataset] == table()


def test_shards_whose_metadata_differs(command, write, tmp_path):
    datasets = pytest.importorskip("datasets")
    command(
        "load", "docs", write("a.jsonl", [{"text": "a", "url": "u"}, {"text": "b", "stars": 3}])
    )
    assert "export to Parquet" in command("export", "docs", "lines/a.jsonl", "--shards", 2)
    assert "load_dataset" not in command("export", "docs", "out/a.parquet", "--shards", 2)
    opened = datasets.load_dataset(str(tmp_path / "out"), cache_dir=str(tmp_path / "cache"))
    assert list(opened["train"]["meta"]) == [{"url": "u"}, {"stars": 3}]


def test_shards_and_shuffles(command, docs, db):
    def ids(*options):
        command("export", "docs", "out/a.jsonl.gz", *options)
        return [record["id"] for record in exported("out")]

    assert ids("--shards", 6) == list(range(1, 21))
    assert [len(exported(path)) for path in expand(["out"])] == [4, 4, 3, 3, 3, 3]
    shuffled = ids("--shuffle", 0)
    first = Path("out/a.jsonl.gz").read_bytes()
    assert shuffled != sorted(shuffled) == list(range(1, 21))
    assert ids("--shuffle", 1) != shuffled == ids("--shuffle", 0, "--shards", 2)
    db.execute("UPDATE docs SET text = text WHERE id < 9")
    ids("--shuffle", 0)
    assert Path("out/a.jsonl.gz").read_bytes() == first


def test_the_manifest_accounts_for_files_and_operations(command, docs, db):
    db.execute("SELECT curate.dedup('docs', 'single')")
    query = (
        "SELECT rows_out, digest::text FROM curate.sample('single', 'half', keep => 0.5, seed => 3)"
    )
    rows, digest = db.execute(query).fetchone()
    command("export", "half", "a.jsonl")

    manifest = json.loads(Path("a_jsonl.manifest").read_text())
    data = Path("a.jsonl").read_bytes()
    checksum = hashlib.sha256(data).hexdigest()
    assert (manifest["format"], manifest["rows"]) == (1, rows)
    assert manifest["files"] == [
        {"name": "a.jsonl", "rows": rows, "bytes": len(data), "sha256": checksum}
    ]
    first, second = manifest["operations"]
    assert (first["operation"], first["source"], first["summary"]["rows_out"]) == (
        "dedup",
        "docs",
        15,
    )
    assert (second["arguments"]["seed"], second["summary"]["digest"]) == (3, digest)
    assert list(exported("a_jsonl.manifest")[0]) == ["id", "text", "meta", "topic", "text_hash"]

    Path("a.jsonl").write_bytes(data.replace(b"Line", b"line"))
    assert "does not match its checksum" in command.fails("load", "again", "a_jsonl.manifest")
    Path("a_jsonl.manifest").write_text(json.dumps(manifest | {"format": 2}))
    assert "upgrade pg_curate" in command.fails("load", "again", "a_jsonl.manifest")


@pytest.mark.parametrize(
    ("change", "counts"),
    [
        ("UPDATE docs SET text = 'edited' WHERE id = 1", "1 changed, 0 missing, 0 new"),
        ("DELETE FROM docs WHERE id = 20", "0 changed, 1 missing, 0 new"),
        ("INSERT INTO docs VALUES (21, 'new')", "0 changed, 0 missing, 1 new"),
    ],
)
def test_refuses_a_selection_whose_source_has_changed(command, docs, db, table, change, counts):
    db.execute("SELECT curate.dedup('docs', 'single')")
    db.execute("SELECT curate.dedup('single', 'last')")
    db.execute(change)
    error = command.fails("export", "last", "a.jsonl")
    assert f"docs has changed since single was made ({counts})" in error
    assert ("refresh without only_new" in error) == change.startswith("UPDATE")
    assert not any(Path().iterdir())
    command("export", "last", "a.jsonl", "--allow-changed")
    assert [(record["id"],) for record in exported("a.jsonl")] == table("last", "id")


@pytest.mark.parametrize(
    "change",
    [
        "SELECT",
        "UPDATE pages SET text = 'other' WHERE id = 7",
        "UPDATE pages SET rank = 0 WHERE id = 7",
        "DELETE FROM pages WHERE id = 7",
        "INSERT INTO pages VALUES (99, 'new', 1); SELECT curate.refresh('single')",
        "UPDATE pages SET text = 'other' WHERE id = 7; SELECT curate.refresh('single')",
        "UPDATE single_decisions SET kept = false WHERE id = 7",
        "UPDATE body_decisions SET removed_lines = '{}' WHERE id = 7",
        "UPDATE body_decisions SET removed_lines = '{[1,2)}' WHERE id = 8",
        "UPDATE hidden_decisions SET text_hash = NULL WHERE id = 8",
        "DELETE FROM ranked_decisions WHERE id = 8",
    ],
)
def test_a_chain_is_exported_as_its_views_and_verify_have_it(command, db, table, change):
    db.execute("""
        CREATE TABLE pages (id integer PRIMARY KEY, text varchar(200), rank integer);
        INSERT INTO pages
        SELECT n, concat(CASE n % 2 WHEN 1 THEN E'Home | News | Contact\n' END, 'Page ', n % 35,
                         ' has words.', CASE n % 3 WHEN 1 THEN E'\nWrite to ann@mail.org.' END), n
        FROM generate_series(1, 40) n;
        SELECT curate.dedup('pages', 'single');
        SELECT curate.dedup_lines('single', 'body', max_documents => 15);
        SELECT curate.filter('body', 'ranked', drop_if => '{"low": "rank < 3"}');
        SELECT curate.redact('ranked', 'hidden');
        SELECT curate.dedup('hidden', 'last')""")
    edited = "SELECT count(*) FROM last JOIN pages USING (id) WHERE last.text <> pages.text"
    assert db.execute(edited).fetchone()[0] > 10
    db.execute(change)
    command("export", "last", "a.jsonl", "--allow-changed")
    found = [(record["id"], record["text"], record["rank"]) for record in exported("a.jsonl")]
    assert found == table("last", "id, text, rank")
    for step in json.loads(Path("a_jsonl.manifest").read_text())["operations"]:
        verified = db.execute("SELECT to_jsonb(v) FROM curate.verify(%s) v", [step["output"]])
        assert step["source_changes"] == verified.fetchone()[0]


def test_refuses_a_selection_whose_benchmark_has_changed(command, docs, db):
    db.execute("""CREATE TABLE bench AS SELECT 'a question' AS text;
                  SELECT curate.decontaminate('docs', 'bench', 'clean');
                  SELECT curate.dedup('clean', 'last');
                  INSERT INTO bench SELECT text FROM docs""")
    assert "bench has changed since clean was made" in command.fails("export", "last", "a.jsonl")
    command("export", "last", "a.jsonl", "--allow-changed")
    operations = json.loads(Path("a_jsonl.manifest").read_text())["operations"]
    assert [len(step["source_changes"]["stale_inputs"]) for step in operations] == [1, 0]


def test_a_role_that_may_read_only_the_output(command, docs, db, monkeypatch):
    role = f"{db.info.dbname}_reader"
    db.execute("SELECT curate.dedup('docs', 'single')")
    db.execute(f"CREATE ROLE {role} LOGIN; GRANT SELECT ON single TO {role}")
    monkeypatch.setenv("PGUSER", role)
    assert "cannot tell whether docs has changed" in command.fails("export", "single", "a.jsonl")
    assert "exported 15 rows" in command("export", "single", "a.jsonl", "--allow-changed")


def test_a_role_that_may_read_only_some_columns(command, docs, db, monkeypatch):
    role = f"{db.info.dbname}_reader"
    db.execute(f"""CREATE ROLE {role} LOGIN; GRANT SELECT (id, text) ON docs TO {role};
                   CREATE VIEW own AS SELECT id, text FROM docs; ALTER VIEW own OWNER TO {role}""")
    monkeypatch.setenv("PGUSER", role)
    assert "exported 20 rows" in command("export", "own", "a.jsonl")


@pytest.fixture
def masked(db):
    db.execute("""
        CREATE TABLE facts AS
        SELECT n AS key, E'alpha beta\\ngamma ' || n AS body FROM generate_series(1, 3) n;
        CREATE TABLE losses (id integer, span int4range, loss float8);
        INSERT INTO losses
        VALUES (1, '[0,5)', 9), (1, '[6,10)', 1), (1, '[11,16)', 8), (2, '[0,5)', 2);
        SELECT curate.prune('facts', 'losses', 'masked', quantile => 0.5, method => 'head',
                            id_column => 'key', text_column => 'body')""")


@pytest.mark.parametrize("extension", ["jsonl", "parquet"])
def test_masked_spans_come_from_anywhere_in_the_chain(command, masked, db, table, extension):
    db.execute("SELECT curate.dedup('masked', 'last', id_column => 'key', text_column => 'body')")
    command("export", "last", f"a.{extension}")
    spans = [(record["key"], record["masked_spans"]) for record in exported(f"a.{extension}")]
    assert spans == [(1, [[0, 5], [11, 16]]), (2, []), (3, [])]
    command("load", "again", f"a.{extension}")
    assert table("again", "id, text, masked_spans::text")[0] == (
        1,
        "alpha beta\ngamma 1",
        "{[0,5),[11,16)}",
    )


def test_spans_follow_a_later_steps_edit_and_no_other(command, masked, db):
    db.execute("""
        CREATE TABLE target AS SELECT 'gamma 1 2 3' AS text;
        SELECT curate.uce_filter('masked', 'target', 'cut', keep => 0.5, unit => 'line',
                                 id_column => 'key', text_column => 'body');
        CREATE VIEW own AS SELECT key, 'so ' || body AS body FROM masked""")
    command("export", "cut", "a.jsonl")
    first = exported("a.jsonl")[0]
    assert (first["body"], first["masked_spans"]) == ("gamma 1", [[0, 5]])
    assert "id 1 was edited after public.masked" in command.fails("export", "own", "a.jsonl")


def test_a_failure_leaves_the_earlier_export(command, docs, db):
    command("export", "docs", "a.jsonl")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    db.execute("CREATE VIEW broken AS SELECT id, (1 / (id - 9))::text AS text FROM docs")
    assert "division by zero" in command.fails("export", "broken", "a.jsonl")
    assert "21 shards of 20 rows" in command.fails("export", "docs", "a.jsonl", "--shards", 21)
    assert "must end in" in command.fails("export", "docs", "a.csv")
    assert 'no column "x"' in command.fails("export", "docs", "a.jsonl", "--text-column", "x")
    assert "does not exist" in command.fails("export", "absent", "a.jsonl")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("extension", FORMATS)
def test_no_rows(command, docs, db, extension):
    db.execute("TRUNCATE docs")
    command("export", "docs", f"a.{extension}")
    assert exported(f"a.{extension}") == []


def test_a_loss_table_exports_as_a_loss_file(command, docs, db, table):
    db.execute("""
        SELECT curate.create_loss_table('docs', 'a'), curate.create_loss_table('docs', 'b');
        INSERT INTO a (run, step, id, span, loss, tokens) VALUES ('r', 1, 1, '[2,5)', 0.25, 3)""")
    command("export", "a", "a.parquet")
    command("load-losses", "b", "a.parquet")
    assert table("b") == table("a")


def test_memory_is_flat(command, db):
    db.execute("""
        CREATE TABLE large AS
        SELECT id, repeat('word ', 4000) AS text FROM generate_series(1, 9000) id;
        CREATE VIEW small AS SELECT * FROM large WHERE id <= 3000""")
    small, large = (
        command.peak_megabytes("export", name, "a.parquet") for name in ("small", "large")
    )
    assert large - small < 40  # The larger has 120 MB more.


def test_overwrites_only_its_own_files(command, docs, write):
    source = write("docs.jsonl", [{"text": "the only copy"}])
    assert "is no earlier export" in command.fails("export", "docs", source)
    assert exported(source) == [{"text": "the only copy"}]


@pytest.mark.parametrize("extension", ["jsonl", "parquet"])
def test_find_facts(command, db, table, extension):
    db.execute("""CREATE TABLE docs (id bigint, text text);
                  INSERT INTO docs
                  VALUES (1, 'Åsa was born in Umeå in 1971.'), (2, 'none'), (3, NULL)""")
    assert "warning" not in command("export", "docs", f"a.{extension}", "--find-facts")
    born, *others = exported(f"a.{extension}")
    assert [born["text"][start:end] for start, end in born["facts"]] == ["Umeå", "1971"]
    assert [record["facts"] for record in others] == [[], []]
    command("load", "again", f"a.{extension}")
    assert table("again", "id, facts")[:2] == table(columns="id, curate.find_facts(text)")[:2]

    assert 'adds a column "facts"' in command.fails("export", "again", "b.jsonl", "--find-facts")
    db.execute("DELETE FROM docs WHERE id = 1")
    assert "found no fact" in command("export", "docs", "b.jsonl", "--find-facts")


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
def test_times_that_python_cannot_hold(command, db, table, kind):
    db.execute(f"""
        CREATE TABLE docs (id bigint, text text, meta jsonb, at {kind}, times {kind}[]);
        INSERT INTO docs VALUES (1, 'a', '{{}}', '0001-01-01', '{{9999-12-31 23:59:59.999999}}'),
                                (7, 'b', '{{}}', 'infinity', '{{-infinity}}')""")
    command("export", "docs", "a.jsonl")
    command("load", "again", "a.jsonl")
    assert table("again", "id, at::text, times::text") == table("docs", "id, at::text, times::text")
    assert 'infinity, which id 7 has in "at"' in command.fails("export", "docs", "a.parquet")
    db.execute("UPDATE docs SET at = NULL, times = '{0044-03-15 BC}' WHERE id = 7")
    for path in "a.jsonl", "a.parquet":
        assert 'which id 7 has in "times"' in command.fails("export", "docs", path)


def test_parquet_names_the_row_of_an_array_with_two_dimensions(command, docs, db):
    db.execute("ALTER TABLE docs ADD grid integer[]; UPDATE docs SET grid = '{{1}}' WHERE id = 9")
    assert 'which id 9 has in "grid"' in command.fails("export", "docs", "a.parquet")


def wait_until_blocked(db, process):
    query = "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)"
    while not db.execute(query).fetchone()[0]:
        assert process.poll() is None
        time.sleep(0.02)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_an_export_that_is_stopped_leaves_nothing_for_good(command, docs, db, stop):
    command("export", "docs", "a.jsonl")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    db.execute("""SELECT pg_advisory_lock(1);
                  CREATE VIEW held AS SELECT id, text || pg_advisory_lock(1) AS text FROM docs""")
    process = command.start(
        "export", "held", "a.jsonl", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
    )
    wait_until_blocked(db, process)
    assert "another export to a.jsonl is running" in command.fails("export", "docs", "a.jsonl")
    process.send_signal(stop)
    if stop == signal.SIGKILL:
        process.wait()
        command("export", "docs", "a.jsonl")
        assert set(Path().iterdir()) == set(before)
    else:
        assert process.wait() == 128 + stop
        assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_export_that_overlaps_a_replace_writes_one_whole_selection(command, docs, db, table):
    db.execute("""CREATE TABLE target AS SELECT 'line 1 2 3' AS text;
                  SELECT curate.sample('docs', 'out', keep => 0.5)""")
    with db.transaction():
        db.execute(
            "SELECT curate.uce_filter('docs', 'target', 'out', keep => 0.3, unit => 'line',"
            " replace => true)"
        )
        process = command.start("export", "out", "a.jsonl")
        wait_until_blocked(db, process)
    assert process.wait() == 0
    assert [(row["id"], row["text"]) for row in exported("a.jsonl")] == table("out", "id, text")
    (operation,) = json.loads(Path("a_jsonl.manifest").read_text())["operations"]
    assert operation["operation"] == "uce_filter"


def test_sees_the_chain_behind_a_view_of_ones_own(command, docs, db):
    db.execute("""SELECT curate.dedup('docs', 'single');
                  CREATE VIEW own AS SELECT * FROM single WHERE id > 2;
                  SELECT curate.sample('own', 'half', keep => 0.5);
                  CREATE VIEW last AS SELECT id, text FROM half""")
    command("export", "last", "a.jsonl")
    operations = json.loads(Path("a_jsonl.manifest").read_text())["operations"]
    assert [step["operation"] for step in operations] == ["dedup", "sample"]
    db.execute("INSERT INTO docs VALUES (21, 'new')")
    assert "0 missing, 1 new" in command.fails("export", "last", "a.jsonl")


def test_masks_outlast_a_comment_and_a_view_that_renames_columns(command, masked, db):
    db.execute("""COMMENT ON TABLE masked_decisions IS 'mine';
                  CREATE VIEW own AS SELECT key AS id, body AS text FROM masked""")
    command("export", "own", "a.jsonl")
    assert [row["masked_spans"] for row in exported("a.jsonl")] == [[[0, 5], [11, 16]], [], []]


@pytest.mark.parametrize("options", [(), ("--shuffle", 7, "--shards", 4)])
def test_copies_are_repeated_and_lie_apart(command, db, table, options):
    db.execute("""
        CREATE TABLE docs AS SELECT id, 'word ' || id AS text, (id <= 100)::text AS rare
        FROM generate_series(1, 1000) id;
        CREATE TABLE weights (name, weight) AS VALUES ('true', 1), ('false', 1);
        SELECT curate.sample('docs', 'mix', keep => 0.7, group_by => 'rare', weights => 'weights',
                             max_copies => 4)""")
    copies = {key: n for key, n in table("mix_decisions", "id, copies") if n}
    assert set(copies.values()) == {1, 3, 4}
    assert "(250 of them further copies)" in command("export", "mix", "out/a.jsonl", *options)

    ids = [row["id"] for row in exported("out")]
    assert Counter(ids) == copies
    for key, count in copies.items():
        places = [place / len(ids) for place, found in enumerate(ids) if found == key]
        assert all(n / count - 0.06 < x < (n + 1) / count + 0.06 for n, x in enumerate(places))
    manifest = json.loads(Path("out/a_jsonl.manifest").read_text())
    assert (manifest["rows"], manifest["distinct_rows"]) == (len(ids), len(copies))
    assert manifest["shuffle_seed"] == (7 if options else 0)


def test_an_export_of_the_first_release_opens_and_is_made_again(command, db, table):
    shutil.copytree(ROOT / "test/fixtures/format_1/export", "out")
    before = {path: path.read_bytes() for path in Path("out").glob("*.jsonl")}
    command("load", "docs", "out/a_jsonl.manifest")
    assert table(columns="id, text") == [(n, f"text {n} é") for n in range(1, 7)]
    command("export", "docs", "out/a.jsonl", "--shards", 2, "--shuffle", 3)
    assert {path: path.read_bytes() for path in Path("out").glob("*.jsonl")} == before


def test_an_extension_that_awaits_its_update(command, docs, db):
    db.execute("SELECT curate.dedup('docs', 'single')")
    db.execute("UPDATE pg_extension SET extversion = '1.1.0' WHERE extname = 'pg_curate'")
    assert "exported 20 rows" in command("export", "docs", "a.jsonl")
    for arguments in [
        ("export", "single", "a.jsonl"),
        ("export", "docs", "a.jsonl", "--find-facts"),
        ("report", "single", "a.html"),
    ]:
        assert "run ALTER EXTENSION pg_curate UPDATE" in command.fails(*arguments)


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (("export", "single", "a.jsonl"), [b"checking single", b"exporting"]),
        (("report", "single", "a.html"), [b"step 1 of 1, dedup"]),
    ],
)
def test_progress_shows_on_a_terminal(command, docs, db, arguments, shown):
    db.execute("SELECT curate.dedup('docs', 'single')")
    assert command(*arguments).count("\n") == 1
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    assert command.start(*arguments, stderr=theirs).wait() == 0
    said = os.read(ours, 1 << 16)
    os.close(ours), os.close(theirs)
    assert all(part in said for part in shown)
