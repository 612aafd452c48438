"""Where pg-curate export writes, with how many jobs, and what a killed one leaves."""

import gzip
import json
import os
import shutil
import subprocess
import time
from itertools import count
from pathlib import Path

import pyarrow as pa
import pytest

from pg_curate import CurateError
from pg_curate.exporting import bucket, shards
from pg_curate.exporting.folder import Folder
from pg_curate.files import expand, manifest


@pytest.fixture
def docs(db):
    db.execute(
        "CREATE TABLE docs AS SELECT id, 'text ' || id AS text FROM generate_series(1, 90) id"
    )


def contents(folder):
    """Return the files that a reader can open, but for the manifest, which holds the time."""
    paths = [path for path in Path(folder).iterdir() if path.is_file()]
    return {path.name: path.read_bytes() for path in paths if path.suffix != ".manifest"}


def publish(content, shards):
    destination = Folder("out/a.jsonl", [".jsonl"])
    with destination.reserved():
        files = []
        for (file,) in destination.files(shards):
            file.write_bytes(content)
            files.append(manifest.Shard(file.name, 1, len(content), manifest.sha256(file)))
        destination.publish(manifest.Manifest(1, "", "", "", shards, "", "", {}, None, files, []))


def killed_at(step, action):
    """Run `action` in a process that dies before its nth change to a folder. Tell if it did."""
    if (child := os.fork()) == 0:
        steps = count()

        def dying(function):
            return lambda *a, **k: os._exit(9) if next(steps) == step else function(*a, **k)

        try:
            os.fsync = lambda descriptor: None
            for name in ("replace", "link", "symlink", "unlink", "mkdir", "rmdir"):
                setattr(os, name, dying(getattr(os, name)))
            action()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 9)
    return status == 9


def without_links(*arguments, **options):
    raise PermissionError


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    ("old", "new", "has_links"), [(3, 3, True), (3, 2, True), (0, 2, True), (2, 2, False)]
)
def test_a_kill_at_any_moment_leaves_the_old_or_the_new(tmp_path, monkeypatch, old, new, has_links):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    if not has_links:
        pytest.importorskip("pyarrow.fs")
        monkeypatch.setattr(os, "symlink", without_links)
    wholes, seen = ([b"old"] * old, [b"new"] * new), []
    for step in count():
        shutil.rmtree("out", ignore_errors=True)
        Path("out").mkdir()
        if old:
            publish(b"old", old)
        died = killed_at(step, lambda: publish(b"new", new))
        found = list(contents("out").values())
        listed = expand(["out/a_jsonl.manifest"]) if old or found else []
        assert [path.read_bytes() for path in listed] in ([found] if has_links else wholes)
        assert found in wholes or not has_links
        assert len(set(found)) <= 1
        with Folder("out/a.jsonl", [".jsonl"]).reserved():
            seen.append(list(contents("out").values()))
        assert seen[-1] in wholes
        assert len(os.listdir("out")) == len(seen[-1]) + bool(seen[-1])
        assert not any(map(Path.is_symlink, Path("out").iterdir()))
        if not died:
            break
    assert (seen[0], seen[-1]) == wholes


def test_jobs_write_the_files_that_one_job_does(command, docs):
    options = "--shuffle", 1, "--shards", 5
    command("export", "docs", "one/a.jsonl.gz", *options)
    assert "90 rows of docs to 5 files" in command(
        "export", "docs", "two/a.jsonl.gz", *options, "--jobs", 2
    )
    assert contents("two") == contents("one")
    first, second = (manifest.read(Path(f"{n}/a_jsonl_gz.manifest")) for n in ("one", "two"))
    assert first.files == second.files


def test_a_job_that_fails_leaves_nothing(command, db, docs):
    db.execute("ALTER TABLE docs ADD at date; UPDATE docs SET at = '0044-03-15 BC' WHERE id = 70")
    assert "which id 70 has" in command.fails("export", "docs", "a.jsonl", "--jobs", 2)
    assert not any(Path().iterdir())
    db.execute("DELETE FROM docs WHERE id > 1")
    assert "to 1 file," in command("export", "docs", "a.jsonl", "--jobs", 2)


def test_jobs_that_are_stopped_leave_nothing(command, db):
    db.execute("""CREATE VIEW docs AS SELECT id, repeat(md5(id::text), 100) AS text
                  FROM generate_series(1, 3000) id""")
    process = command.start("export", "docs", "a.jsonl.gz", "--jobs", 2, "--shards", 3000)
    while not any(Path().glob(".pg-curate-*/new/*.gz")):
        assert process.poll() is None
        time.sleep(0.005)
    process.terminate()
    assert process.wait() == 128 + 15
    assert not any(Path().iterdir())


def test_the_clients_time_trips_no_timeout_of_the_server(command, db, monkeypatch):
    db.execute("""CREATE TABLE docs AS
                  SELECT id, repeat('word ', 4000) AS text FROM generate_series(1, 200) id""")
    write = shards.ShardWriter.write

    def slowly(*arguments):
        time.sleep(1.2)
        written = write(*arguments)
        time.sleep(1.2)
        return written

    monkeypatch.setattr(shards.ShardWriter, "write", slowly)
    timeouts = "-c statement_timeout=1s -c idle_in_transaction_session_timeout=1s"
    monkeypatch.setenv("PGOPTIONS", timeouts)
    assert "exported 200 rows" in command("export", "docs", "a.jsonl")


def objects(s3):
    return {key: s3.get(key) for key in s3.keys() if not key.endswith("/")}  # noqa: SIM118


def test_s3_gets_the_files_that_a_folder_does(command, docs, s3):
    command("export", "docs", f"{s3.url}/out/a.jsonl.gz", "--shards", 3)
    said = command("export", "docs", f"{s3.url}/out/a.jsonl.gz", "--jobs", 2)
    assert f"listed in {s3.url}/out/a_jsonl_gz.manifest" in said
    command("export", "docs", "out/a.jsonl.gz", "--shards", 2)
    found = objects(s3)
    listed = json.loads(found.pop("out/a_jsonl_gz.manifest"))
    assert found == {f"out/{name}": data for name, data in contents("out").items()}
    assert [file["name"] for file in listed["files"]] == sorted(contents("out"))
    assert gzip.decompress(found["out/a-00000-of-00002.jsonl.gz"]).startswith(b'{"id":1,')


def test_s3_refusals(command, db, docs, s3):
    s3.put("mine.jsonl", b"the only copy")
    assert "is no earlier export" in command.fails("export", "docs", f"{s3.url}/mine.jsonl")
    assert "there is no bucket" in command.fails("export", "docs", "s3://absent/a.jsonl")
    assert "hunter2" not in command.fails("export", "docs", "s3://me:hunter2@bucket/a.csv")
    assert "can only be read" in command.fails("export", "docs", "hf://datasets/a/b/a.jsonl")
    command("export", "docs", f"{s3.url}/a.jsonl")
    before = objects(s3)
    db.execute("CREATE VIEW broken AS SELECT id, (1 / (id - 80))::text AS text FROM docs")
    assert "division" in command.fails("export", "broken", f"{s3.url}/a.jsonl", "--shards", 3)
    assert objects(s3) == before


@pytest.mark.parametrize(("old", "new"), [(1, 1), (2, 2), (3, 2)])
def test_after_each_request_s3_has_the_old_export_or_the_new(command, db, docs, s3, old, new):
    """A kill leaves what the requests before it have made."""

    def look(environ):
        if environ["REQUEST_METHOD"] != "GET" and (now := objects(s3)) not in states:
            states.append(now)

    def texts(paths):
        return [
            json.loads(line)["text"] for path in paths for line in path.read_text().splitlines()
        ]

    command("export", "docs", f"{s3.url}/a.jsonl", "--shards", old)
    db.execute("UPDATE docs SET text = 'new'")
    wholes, states, seen = ([f"text {n}" for n in range(1, 91)], ["new"] * 90), [], []
    s3.intercept = look
    command("export", "docs", f"{s3.url}/a.jsonl", "--shards", new)
    for number, state in enumerate([*states, objects(s3)]):
        folder = Path(str(number))
        for key, content in state.items():
            (folder / key).parent.mkdir(parents=True, exist_ok=True)
            (folder / key).write_bytes(content)
        seen.append(texts(expand([folder / "a_jsonl.manifest"])))
        assert seen[-1] in wholes
        visible = texts(sorted(folder.glob("*.jsonl")))
        assert visible in wholes if new == 1 else len({text == "new" for text in visible}) <= 1
        for name in [] if visible in wholes else [folder, folder / "*.jsonl"]:
            with pytest.raises(CurateError, match=r"name .*a_jsonl\.manifest"):
                expand([name])
    assert (seen[0], seen[-1]) == wholes


def test_an_export_to_s3_that_is_killed_loads_whole_and_is_finished(command, db, docs, s3, table):
    from werkzeug.exceptions import ServiceUnavailable

    export = "export", "docs", f"{s3.url}/a.jsonl", "--shards", 2
    db.execute("ALTER TABLE docs ADD day date DEFAULT '2024-05-06'")
    command(*export)
    db.execute("UPDATE docs SET text = 'new'")

    def kill_at_the_second_shard(environ):
        if environ["REQUEST_METHOD"] == "PUT" and environ["PATH_INFO"] == second:
            process.kill()
            return ServiceUnavailable()

    second, s3.intercept = f"/{s3.bucket}/a-00001-of-00002.jsonl", kill_at_the_second_shard
    process = command.start(*export, stderr=subprocess.DEVNULL)
    assert process.wait() == -9
    s3.intercept = None
    for name in "", "/*.jsonl", "/a-00000-of-00002.jsonl", "/a-00001-of-00002.jsonl":
        assert f"name {s3.url}/a_jsonl.manifest" in command.fails("load", "back", s3.url + name)
    command("load", "back", f"{s3.url}/a_jsonl.manifest")
    assert table("back", "id, text, day") == table(columns="id, text, day")

    assert "91 shards" in command.fails(*export[:-1], 91)
    assert [data.count(b'"new"') for data in objects(s3).values()] == [45, 45, 0]
    assert "loaded 90 rows" in command("load", "again", s3.url)


def test_a_failed_copy_of_a_large_file_leaves_no_part_of_it(command, docs, s3, monkeypatch):
    def copy(source, target, size):
        target.write(source.read(10))
        if isinstance(source, pa.NativeFile) and any("manifest" in key for key in visible()):
            raise OSError("connection lost")
        target.write(source.read())

    def visible():
        return [key for key in objects(s3) if not key.startswith(".")]

    monkeypatch.setattr(bucket, "_LARGEST_COPY", 10)
    monkeypatch.setattr(shutil, "copyfileobj", copy)
    assert "connection lost" in command.fails("export", "docs", f"{s3.url}/a.jsonl")
    assert visible() == ["a_jsonl.manifest"]
    assert "loaded 90 rows" in command("load", "back", f"{s3.url}/a_jsonl.manifest")
