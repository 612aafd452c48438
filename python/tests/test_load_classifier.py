"""load-classifier: the table that it makes, and the files that it refuses."""

import gzip
import random
import struct
import subprocess

import numpy as np
import pytest

from pg_curate.classifiers.fasttext_file import ModelError
from pg_curate.classifiers.stored_form import _Folding
from support.classifiers import model_bytes, stored_form
from support.sql import column, create, rows, value

MODEL = model_bytes()
LABELS = "SELECT label FROM curate.predict('model', '', 9) ORDER BY 1"


def changed(place, number, content=MODEL):
    return content[:place] + struct.pack("<i", number) + content[place + 4 :]


def test_loads_under_any_name(command, write, db):
    db.execute('CREATE SCHEMA "My models"')
    said = command("load-classifier", '"My models"."a; b"', write("modèle", MODEL))
    assert said == 'loaded "My models"."a; b": 2 labels, 0.0 MB\n'
    assert value(db, """SELECT count(*) FROM curate.predict('"My models"."a; b"', '', 9)""") == 2


def test_from_s3(command, s3, db):
    s3.put("models/a.bin", MODEL)
    for name in ("models", "models/b.bin"):
        assert "no such file" in command.fails("load-classifier", "model", f"{s3.url}/{name}")
    command("load-classifier", "model", f"{s3.url}/models/a.bin")
    assert column(db, LABELS) == ["hq", "lq"]


def test_replace_keeps_the_table_and_its_grants(command, write, db):
    command("load-classifier", "model", write("a.bin", MODEL))
    db.execute("GRANT SELECT ON model TO PUBLIC")
    table = "SELECT oid, relacl::text FROM pg_class WHERE relname = 'model'"
    before = rows(db, table)
    write("b.bin", model_bytes("xyz"))
    assert "give --replace" in command.fails("load-classifier", "model", "b.bin")
    assert column(db, LABELS) == ["hq", "lq"]
    command("load-classifier", "model", "b.bin", "--replace")
    assert (column(db, LABELS), rows(db, table)) == (["x", "y", "z"], before)


def test_a_failed_replace_keeps_the_old_model(command, write, db):
    command("load-classifier", "model", write("a.bin", MODEL))
    diverged = model_bytes("xyz", scale=float("nan"))
    assert "NaN" in command.fails("load-classifier", "model", write("b.bin", diverged), "--replace")
    assert column(db, LABELS) == ["hq", "lq"]


@pytest.mark.parametrize("columns", ["id integer, text text", "chunk integer, data bytea"])
def test_never_replaces_another_table(command, write, db, columns):
    create(db, "docs", columns, [(0, "mine")])
    error = command.fails("load-classifier", "docs", write("a.bin", MODEL), "--replace")
    assert "docs exists, and is not a classifier" in error
    assert value(db, "SELECT count(*) FROM docs") == 1


BAD_FILES = {
    "it is empty": b"",
    "starts with 'version https://git-lfs": b"version https://git-lfs.github.com/spec/v1\n",
    "starts with '<!DOCTYPE html>": b"<!DOCTYPE html><title>Sign in</title>",
    "not an uncompressed fastText model": gzip.compress(MODEL),
    "truncated: it ends in its settings": MODEL[:30],
    "truncated: it ends in its dictionary": MODEL[:200],
    "truncated: it ends in its input matrix": MODEL[:-200],
    "truncated: it ends in its output matrix": MODEL[:-1],
    "1 bytes follow its end": MODEL + b"\n",
    "unsupervised": model_bytes([], kind=2),
    "has no labels": model_bytes([]),
    "format 13": model_bytes(version=13),
    "too large: it has 5,000 dimensions; the limit is 4,096": changed(8, 5000),
    "too large: it has 2,000,000,000 buckets": changed(40, 2_000_000_000),
    "too large: it has 99 characters in an n-gram": model_bytes(maxn=99),
    "is 91 by 4, not 91 by 5": changed(8, 5),
    "it has no buckets": model_bytes(bucket=0),
    "label '__label__caf\\xe9' is not UTF-8": model_bytes(["caf\udce9"]),
    "a weight is NaN or huge": model_bytes(scale=1e30),
}


def test_bad_files(command, write, table):
    for message, content in BAD_FILES.items():
        error = command.fails("load-classifier", "model", write("bad.bin", content))
        assert "bad.bin: " in error
        assert message in error
        assert table("model") is None
    assert "No such file" in command.fails("load-classifier", "model", "absent.bin")


def test_a_pipe(command):
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = command.start("load-classifier", "model", "/dev/stdin", **pipes)
    assert b"cannot come from a pipe" in process.communicate(MODEL)[1]


def write_hollow_model(path, labels, dim, bucket):
    """Write a model whose input matrix is a hole in the file, and so takes no room."""
    small = changed(40, bucket, model_bytes(labels, ["</s>"], dim=dim, bucket=0))
    output_size = 17 + 4 * len(labels) * dim
    with path.open("wb") as file:
        file.write(small[: -output_size - 4 * dim - 16] + struct.pack("<2q", 1 + bucket, dim))
        file.seek(4 * dim * (1 + bucket), 1)
        file.write(small[-output_size:])
    return path


def test_a_model_past_the_limit_is_refused_unread(command, tmp_path):
    path = write_hollow_model(tmp_path / "a.bin", [str(n) for n in range(999)], 100, 50_000_000)
    error = command.fails("load-classifier", "model", path)
    assert "too large: it would take 18.6 GB; the limit is 16 GB" in error


@pytest.mark.parametrize("nlabels", [2, 200])
def test_memory_is_flat(command, tmp_path, nlabels):
    labels = [str(n) for n in range(nlabels)]
    small, large = (
        command.peak_megabytes(
            "load-classifier", f"m{rows}", write_hollow_model(tmp_path / "a", labels, 100, rows)
        )
        for rows in (30_000, 200_000)
    )
    assert large - small < 30


def test_folding_is_exact_in_any_order():
    rng = np.random.default_rng(0)
    for dim in (1, 100, 4096):
        output = rng.uniform(0.5, 1, (5, dim))
        inputs = (rng.uniform(0.5, 1, (50, dim)) * 10.0 ** rng.integers(-9, 9, (50, 1))).astype(
            "f4"
        )
        order = rng.permutation(dim)
        folded = _Folding(output)(inputs)
        assert np.array_equal(folded, _Folding(output[:, order])(inputs[:, order]))
        assert np.allclose(folded, inputs @ output.T, rtol=1e-7, atol=0)


def test_a_mutated_file_is_refused_or_gives_a_valid_classifier(db, tmp_path):
    fasttext = pytest.importorskip("fasttext")
    plain = model_bytes("abc", dim=2, bucket=300, maxn=3, loss="hs")
    (tmp_path / "a.bin").write_bytes(plain)
    model = fasttext.load_model(str(tmp_path / "a.bin"))
    model.quantize(cutoff=260, qnorm=True)
    model.save_model(str(tmp_path / "a.ftz"))
    rng = random.Random(0)
    create(db, "model", "chunk integer, data bytea", [(0, None), (1, None)])
    accepted = 0
    for seed in [model_bytes("abc", ["</s>"], bucket=2), (tmp_path / "a.ftz").read_bytes()] * 400:
        content = bytearray(seed)
        for _ in range(rng.randint(1, 3)):
            place = rng.randrange(rng.choice([100, len(seed)]))
            number = rng.choice([0, 1, -1, 2, 255, 2**31 - 1, -(2**31), rng.getrandbits(31)])
            content[place : place + 4] = struct.pack("<i", number)
        try:
            chunks = stored_form(content[: rng.choice([None] * 9 + [rng.randrange(len(seed))])])
        except ModelError:
            continue
        accepted += 1
        db.execute("UPDATE model SET data = CASE chunk WHEN 0 THEN %s ELSE %s END", chunks)
        assert all(
            0 <= p < 1.001 for _, p in rows(db, "SELECT * FROM curate.predict('model', 'w1 é', 9)")
        )
    assert 50 < accepted < 600
