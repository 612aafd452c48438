"""Loading from s3:// and hf://, whose servers the tests start on loopback."""

import fcntl
import gzip
import hashlib
import json
import os
import pty
import socket
import struct
import subprocess
import tempfile
import termios
import time
from collections import Counter
from pathlib import Path

import pytest

from support.s3 import serving


def lines(*texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()


def fetches(s3):
    """How often each object was asked for."""
    paths = (path.split("/", 2)[2:] for method, path in s3.requests if method == "GET")
    return Counter(path[0] for path in paths if path and path[0])


def is_get(environ, key):
    return environ["REQUEST_METHOD"] == "GET" and environ["PATH_INFO"].endswith(key)


def refusal(code, status):
    from werkzeug import Response

    return Response(f"<Error><Code>{code}</Code><Message>No.</Message></Error>", status)


@pytest.fixture
def shards(s3):
    keys = [f"in/lang=l{n % 2}/{n}.jsonl.gz" for n in (0, 2, 4, 6, 1, 3, 5)]
    for number, key in enumerate(keys):
        s3.put(key, gzip.compress(lines(f"{number}a", f"{number}b") + b"\n" * 99, 0))
    return keys


NUMBERED = list(enumerate((f"{n}{letter}" for n in range(7) for letter in "ab"), 1))


@pytest.mark.parametrize(("given", "jobs"), [("in", 1), ("in/", 2), ("**/*.gz", 1), ("i?/*/*", 1)])
def test_each_object_of_a_long_listing_is_fetched_once(command, s3, shards, table, given, jobs):
    def short_pages(environ):
        environ["QUERY_STRING"] = environ["QUERY_STRING"].replace("max-keys=1000", "max-keys=2")
        pages.append("continuation-token" in environ["QUERY_STRING"])

    pages = []
    for key in "in/README.md", "in/.hidden.gz", "in/_temporary/0.json.gz", "inner.jsonl":
        s3.put(key, lines("other"))
    s3.intercept = short_pages
    options = "--column", "lang", "--file-column", "file", "--jobs", jobs
    command("load", "docs", f"{s3.url}/{given}", *options)
    assert any(pages)
    assert table(columns="id, text") == NUMBERED
    assert table(columns="id, lang, file")[-1] == (14, "l1", f"{s3.url}/{shards[-1]}")
    assert "skipped 7 files" in command("load", "docs", f"{s3.url}/{given}", *options)
    assert fetches(s3) == Counter(shards)


def test_few_copies_are_on_disk_at_once(command, s3, shards, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    held = []
    s3.intercept = lambda _: held.append(len(list(tmp_path.glob("pg-curate-*/*/*"))))
    command("load", "docs", f"{s3.url}/in")
    assert 0 < max(held) <= 3
    assert not list(tmp_path.iterdir())


def test_a_slow_download_shows_on_a_terminal(command, s3):
    s3.put("a.jsonl", lines("a"))
    s3.intercept = lambda environ: is_get(environ, "a.jsonl") and time.sleep(0.5)
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    assert command.start("load", "docs", s3.url, stderr=theirs).wait() == 0
    said = os.read(ours, 1 << 16)
    os.close(ours), os.close(theirs)
    assert b"downloading a.jsonl" in said


def test_a_column_widens_without_a_second_fetch(command, s3, table):
    s3.put("a.jsonl", b'{"id": 1, "text": "a"}')
    s3.put("b.jsonl", b'{"id": "x", "text": "b"}')
    command("load", "docs", s3.url)
    assert table(columns="id") == [("1",), ("x",)]
    assert fetches(s3) == Counter(["a.jsonl", "b.jsonl"])


def test_a_copy_of_a_loaded_file_is_skipped(command, s3, write, table):
    command("load", "docs", write("a.jsonl", lines("a")))
    s3.put("a.jsonl", lines("a"))
    assert "already loaded from" in command("load", "docs", f"{s3.url}/a.jsonl")
    assert table(columns="text") == [("a",)]


@pytest.mark.parametrize("jobs", [1, 2])
def test_goes_on_after_a_refused_request(command, s3, shards, table, jobs):
    s3.intercept = lambda environ: is_get(environ, shards[4]) and refusal("AccessDenied", 403)
    error = command.fails("load", "docs", f"{s3.url}/in", "--jobs", jobs)
    assert f"{s3.url}/{shards[4]}: access was refused; check AWS_ACCESS_KEY_ID" in error
    loaded = table(columns="id, text")
    assert loaded == NUMBERED[: len(loaded)]
    assert len(loaded) in (6, 8)
    s3.intercept = None
    command("load", "docs", f"{s3.url}/in")
    assert table(columns="id, text") == NUMBERED
    assert fetches(s3)[shards[0]] == 1


@pytest.mark.parametrize("drops", [1, 99])
def test_a_dropped_connection(command, s3, table, drops):
    def half(environ, start_response):
        whole = b"".join(s3.application(environ, start_response))
        yield whole[: len(whole) // 2]
        environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)

    s3.put("a.jsonl", lines("one", "two"))
    s3.intercept = lambda env: is_get(env, "a.jsonl") and fetches(s3)["a.jsonl"] <= drops and half
    said = (command if drops == 1 else command.fails)("load", "docs", f"{s3.url}/a.jsonl")
    assert table(columns="text") == ([("one",), ("two",)] if drops == 1 else None), said


@pytest.mark.parametrize("after", [lines("ONE", "TWO"), lines("1"), lines("one", "two", "three")])
def test_an_object_that_changes_between_reads(command, s3, table, monkeypatch, after):
    def change(environ):
        if is_get(environ, "a.jsonl") and fetches(s3)["a.jsonl"] == 2:
            s3.put("a.jsonl", after)

    monkeypatch.setattr("pg_curate.files.stores._READ_BYTES", 16)
    s3.put("a.jsonl", lines("one", "two"))
    s3.intercept = change
    assert "a.jsonl changed during the load" in command.fails("load", "docs", f"{s3.url}/a.jsonl")
    assert table() is None


@pytest.mark.parametrize(
    ("url", "problem"),
    [
        ("s3://absent/a.jsonl", 'there is no bucket "absent"'),
        ("s3://absent/in/*.jsonl", 'there is no bucket "absent"'),
        ("{}/a.jsonl", "a.jsonl: no such file"),
        ("{}/in/*.jsonl", "no such file"),
        ("s3://key:se/cret@bucket/a.jsonl", "takes no credentials"),
        ("{}/a.jsonl?X-Amz-Signature=se/cret", "takes no credentials"),
        ("https://127.0.0.1/a.jsonl?token=se/cret", "https:// is not supported"),
    ],
)
def test_a_bad_address(command, s3, url, problem):
    error = command.fails("load", "docs", url.format(s3.url))
    assert problem in error
    assert "cret" not in error


def test_missing_credentials(command, s3):
    s3.put("a.jsonl", lines("a"))
    s3.intercept = lambda env: "HTTP_AUTHORIZATION" not in env and refusal("AccessDenied", 403)
    bare = {name: value for name, value in os.environ.items() if "ACCESS_KEY" not in name}
    process = command.start("load", "docs", f"{s3.url}/a.jsonl", env=bare, stderr=subprocess.PIPE)
    (line,) = process.communicate()[1].decode().splitlines()
    assert "access was refused; check AWS_ACCESS_KEY_ID" in line


def test_an_export_keeps_its_columns_and_is_checked(command, s3, db, table):
    db.execute("CREATE TABLE t AS SELECT 1 AS id, 'a' AS text, date '2024-05-06' AS day")
    command("export", "t", "out/a.jsonl")
    for path in Path("out").iterdir():
        s3.put(f"out/{path.name}", path.read_bytes())
    command("load", "docs", f"{s3.url}/out/a_jsonl.manifest")
    assert table(columns="id, text, day") == table("t")
    s3.put("out/a.jsonl", lines("b"))
    assert "checksum" in command.fails("load", "other", f"{s3.url}/out/a_jsonl.manifest")


def test_losses(command, s3, db, table):
    db.execute("CREATE TABLE docs (id bigint PRIMARY KEY, text text)")
    db.execute("SELECT curate.create_loss_table('docs', 'losses')")
    s3.put("l.jsonl", b'{"run": "r", "step": 1, "id": 7, "loss": 1.5}\n')
    command("load-losses", "losses", f"{s3.url}/*.jsonl")
    assert table("losses", "id, loss") == [(7, 1.5)]


class Hub:
    """Answers as the hub does, for the one private data set me/notes."""

    def __init__(self):
        self.files, self.fetched, self.on_fetch = {}, [], {}

    def __call__(self, environ, start_response):
        from werkzeug import Request

        return self.answer(Request(environ))(environ, start_response)

    def entry(self, path):
        if path not in self.files:
            return {"type": "directory", "path": path, "oid": "0"}
        content = self.files[path]
        oid = hashlib.sha1(content).hexdigest()
        return {"type": "file", "path": path, "size": len(content), "oid": oid}

    def answer(self, request):
        from werkzeug import Response

        _, known, rest = request.path.partition("/datasets/me/notes")
        if not known or request.headers.get("Authorization") != "Bearer hf_madeup":
            return Response("{}", 401, {"X-Error-Code": "RepoNotFound"})
        verb, _, path = [*rest[1:].split("/", 2), "", ""][:3]
        if verb == "resolve":
            self.fetched.append(path)
            content = self.files[path]
            self.files |= self.on_fetch
            return Response(content)
        found = {"id": "me/notes"}
        if verb == "paths-info":
            found = [self.entry(path) for path in request.form.getlist("paths")]
        elif verb == "tree":
            every = {str(p) for name in self.files for p in (Path(name), *Path(name).parents[:-1])}
            found = [self.entry(p) for p in sorted(every) if Path(p).parent == Path(path)]
        return Response(json.dumps(found), content_type="application/json")


def test_the_hub(command, table, tmp_path):
    pytest.importorskip("huggingface_hub")
    hub = Hub()
    hub.files = {"README.md": b"Notes", "data/test-0.jsonl": lines("test")}
    hub.files |= {f"data/train-{n}.jsonl": lines(f"train {n}") for n in range(2)}

    def load(url, token="hf_madeup"):
        own = {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path), "HF_TOKEN": token}
        others = {name: value for name, value in os.environ.items() if "HF_" not in name}
        process = command.start(
            *("load", "docs", url, "--dataset-split", "train"),
            env=others | own | {"no_proxy": "127.0.0.1", "HF_HUB_DISABLE_TELEMETRY": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        return process.communicate()[0].decode()

    with serving(hub) as endpoint:
        (line,) = load("hf://datasets/me/notes", "hf_wrong").splitlines()
        assert "HF_TOKEN" in line
        assert "hf_wrong" not in line
        assert "loaded 2 rows" in load("hf://datasets/me/notes")
        hub.files["data/train-2.jsonl"] = lines("early")
        hub.on_fetch = {"data/train-2.jsonl": lines("later")}
        assert "train-2.jsonl changed during" in load("hf://datasets/me/notes/data/*.jsonl")
    assert table(columns="text") == [("train 0",), ("train 1",)]
    assert sorted(hub.fetched) == [f"data/train-{n}.jsonl" for n in range(3)]
