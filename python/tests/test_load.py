"""pg-curate load: which fields go where, and what happens to bad records."""

import csv
import gzip
import json
import subprocess

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest


def test_makes_a_table_set_up_for_curation(command, write, db, table):
    records = [{"id": 7, "text": "word " * 9000, "url": "u", "n": {"big": 10**30}}]
    assert (
        command("load", "docs", write("a.jsonl", records)) == "loaded 1 row from 1 file into docs\n"
    )
    assert table() == [(7, records[0]["text"], {"url": "u", "n": {"big": 10**30}})]

    query = "SELECT enumvals FROM pg_settings WHERE name = 'default_toast_compression'"
    best = "lz4" if "lz4" in db.execute(query).fetchone()[0] else "pglz"
    assert table(columns="pg_column_compression(text)") == [(best,)]
    query = "SELECT reloptions, reltuples FROM pg_class WHERE relname = 'docs'"
    assert db.execute(query).fetchone() == (["parallel_workers=8"], 1)


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("c4.parquet", 200),
        ("contents_column.parquet", 100),
        ("dolma.json.gz", 10),
        ("dolma.jsonl.gz", 10),
        ("dolma.jsonl.zst", 1),
        ("fineweb_edu.csv", 150),
    ],
)
def test_published_files(command, shared_data, table, name, rows):
    command("load", "docs", shared_data / "formats" / name)
    assert table(columns="count(*), count(*) FILTER (WHERE text LIKE '% %')") == [(rows, rows)]


def test_a_published_parquet_file_equals_its_csv(command, shared_data, table):
    fields = ["--text-field", "c_first_name", "--text-field", "c_last_name"]
    for name, file in ("a", "delta_byte_array.parquet"), ("b", "delta_byte_array_expect.csv"):
        command(
            "load", name, shared_data / "formats" / file, "--id-field", "c_customer_id", *fields
        )
    assert len(table("a")) == 1000
    assert table("a", "id, text") == table("b", "id, text")


def test_repairs_what_postgresql_cannot_store(command, write, table):
    lines = [
        rb'{"text": "a\u0000b"}',
        rb'{"text": "a\ud800b", "k\u0000": ["\udc00"]}',
        b'{"text": "a\xff\xe4\xb8b"}',
        rb'{"text": "\ud83d\ude00 \ufffd", "k": "\\u0000"}',
    ]
    assert "repaired 3 rows" in command("load", "docs", write("a.jsonl", b"\n".join(lines)))
    assert table(columns="id, text, meta") == [
        (1, "a�b", {}),
        (2, "a�b", {"k�": ["�"]}),
        (3, "a��b", {}),
        (4, "😀 �", {"k": "\\u0000"}),
    ]


@pytest.mark.parametrize("name", ["a.csv", "a.txt", "a.parquet"])
def test_repairs_every_format(command, write, table, name):
    path = write(name, b"text\n" * name.endswith("csv") + b"caf\xe9 x\x00y\n")
    if name.endswith("parquet"):
        pq.write_table(pa.table({"text": [b"caf\xe9 x\x00y"]}), path)
    assert "repaired 1 row" in command("load", "docs", path)
    assert table(columns="text") == [("caf� x�y",)]


def test_other_encodings_when_named(command, write, table):
    command(
        "load", "docs", write("a.csv", "text\ncafé €\n".encode("cp1252")), "--encoding", "cp1252"
    )
    assert table(columns="text") == [("café €",)]


@pytest.mark.parametrize(
    ("record", "field"),
    [
        ({"Text": "x", "content": "y"}, "Text"),
        ({"document": "y", "contents": "x"}, "contents"),
        ({"id": "y", "sentence": "x", "label": 1}, "sentence"),
    ],
)
def test_names_the_obvious_text_field(command, write, table, record, field):
    assert f'took the field "{field}"' in command("load", "docs", write("a.jsonl", [record]))
    assert table(columns="text") == [("x",)]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("doc_id", "a7"),
        ("docId", "a7"),
        ("SHA256", "q+/="),
        ("print", "0f" * 16),
        ("of", "0f-" * 9),
    ],
)
def test_a_key_is_the_text_only_if_it_is_named(command, write, table, field, value):
    path = write("a.jsonl", [{field: value, "score": 1}])
    assert f'"{field}" looks like a key or a hash' in command.fails("load", "docs", path)
    command("load", "docs", path, "--text-field", field)
    assert table(columns="text") == [(value,)]


@pytest.mark.parametrize(
    "choices",
    [["a", "b"], {"label": [1, 2], "text": ["a", "b"]}, [{"text": "a"}, {"text": "b"}]],
)
def test_joins_fields_and_lists(command, write, table, choices):
    path = write("a.jsonl", [{"question": "Why?", "choices": choices, "answer": 1}])
    assert '"question", "choices", "answer"' in command.fails("load", "docs", path)
    assert 'no field "choice"' in command.fails("load", "docs", path, "--text-field", "choice")
    assert table() is None
    options = "--text-field question --text-field choices --column question"
    command("load", "docs", path, *options.split())
    labels = {} if choices == ["a", "b"] else {"choices": choices}
    assert table() == [(1, "Why? a b", {"answer": 1, **labels}, "Why?")]


@pytest.mark.parametrize("field", ["question", "Question", "question_stem", "item.question"])
def test_a_joined_question_is_still_matched_alone(command, write, db, table, field):
    question = "Which gas do green plants take from the air by day?"
    choices = ["carbon dioxide, as all leaves do", "helium, since it is light", "none of any kind"]
    outer, _, inner = field.partition(".")
    item = {outer: {inner: question} if inner else question, "choices": choices}
    path = write("a.jsonl", json.dumps(item))
    command("load", "bench", path, "--text-field", field, "--text-field", "choices")
    command("load", "docs", write("a.txt", f"A quiz. {question} Write to us.\nSomething else."))
    db.execute("SELECT curate.decontaminate('docs', 'bench', 'fair')")
    assert table("fair", "text") == [("Something else.",)]


@pytest.mark.parametrize(
    ("split", "texts"),
    [("line", ["a", " b", "c"]), ("paragraph", ["a\n b", "c"]), ("file", ["a\n b\n\nc"])],
)
def test_splits_text_files(command, write, table, split, texts):
    command("load", "docs", write("a.txt", "\r\na\r\n b\r\n\r\nc\r\n\r\n"), "--split", split)
    assert [row[1] for row in table()] == texts


def test_numbers_rows_without_ids_in_order(command, write, table):
    command("load", "docs", write("b.txt", "one\ntwo\n"), write("a.txt", "three\n"))
    command("load", "docs", write("c.txt", "four\n"))
    assert table(columns="id, text") == list(enumerate(["one", "two", "three", "four"], 1))


@pytest.mark.parametrize(
    ("name", "content", "ids"),
    [
        ("a.jsonl", [{"id": "12", "text": ""}], ["12"]),
        ("a.jsonl", [{"id": 2**63, "text": ""}], [str(2**63)]),
        ("a.jsonl", [{"id": 2.0, "text": ""}], [2]),
        (
            "a.jsonl",
            [{"id": n, "text": ""} for n in [*range(300), "x"]],
            sorted(map(str, [*range(300), "x"])),
        ),
        ("a.csv", "ID,text\n12,a\n", [12]),
        ("a.csv", "id,text\n12.0,a\n", [12]),
        ("a.csv", "id,text\n7,a\n007,b\n", ["007", "7"]),
    ],
    ids=["string", "huge", "float", "late string", "csv number", "csv float", "csv zeros"],
)
def test_ids_keep_their_kind(command, write, table, name, content, ids):
    command("load", "docs", write(name, content))
    assert [row[0] for row in table()] == ids


def test_files_with_and_without_ids_share_a_table(command, write, table):
    named = write("b.jsonl", [{"id": "x", "text": "b"}])
    command("load", "docs", write("a.txt", "a"), named, write("c.txt", "c"))
    assert table(columns="id, text") == [("1", "a"), ("2", "c"), ("x", "b")]


def test_a_repeated_id_is_named(command, write, table):
    first = write("a.jsonl", [{"id": "k", "text": "a"}])
    second = write("b.jsonl", [{"id": "j", "text": "b"}, {"id": "k", "text": "c"}])
    assert 'b.jsonl: the id "k" repeats' in command.fails("load", "docs", first, second)
    assert table(columns="text") == [("a",)]
    command("load", "other", first, second, "--no-id")
    assert table("other", "id, meta->>'id'") == [(1, "k"), (2, "j"), (3, "k")]


def test_columns_and_constants(command, write, table):
    records = [
        {"text": "a", "n": 1, "ok": True, "tags": [1], "m": {"url": "u"}, "source": "own"}
    ] * 250
    records.append({"text": "b", "n": 0.5})
    options = "--column n --column ok --column tags --column m.url --set source=x=y"
    command("load", "docs", write("a.jsonl", records), *options.split())
    command("load", "docs", write("b.csv", "text,n,ok\nc,,FALSE\n"))
    assert table()[249:] == [
        (250, "a", {"m": {"url": "u"}, "source": "own"}, 1.0, True, [1], "u", "x=y"),
        (251, "b", {}, 0.5, None, None, None, "x=y"),
        (252, "c", {}, None, False, None, None, None),
    ]
    assert 'no field "typo"' in command.fails("load", "new", "a.jsonl", "--column", "typo")
    assert 'no column "day"' in command.fails("load", "docs", "a.jsonl", "--set", "day=1")


def test_adds_a_column_to_a_table_that_exists(command, write, table):
    command("load", "docs", write("a.jsonl", [{"text": "a", "n": 1}]))
    records = [{"text": "b", "n": 2, "m": {"url": "u"}}] * 250 + [{"text": "c", "n": 0.5}]
    path = write("b.jsonl", records)
    assert 'no field "typo"' in command.fails("load", "docs", path, "--column", "typo")
    said = command("load", "docs", path, "--column", "n", "--column", "m.url")
    assert 'added the column "n"; earlier rows have NULL' in said
    assert table()[:2] == [(1, "a", {"n": 1}, None, None), (2, "b", {"m": {"url": "u"}}, 2.0, "u")]
    assert table()[-1] == (252, "c", {}, 0.5, None)


def test_prefixes_keep_sources_apart(command, write, table):
    first, second = (write(f"{n}.jsonl", [{"id": 7.0, "text": n}]) for n in "ab")
    command("load", "docs", first, "--id-prefix", "a/")
    command("load", "docs", second, "--id-prefix", "b'%")
    command("load", "docs", write("c.txt", "c"), write("d.txt", "d"), "--id-prefix", "a/")
    command(
        "load", "docs", write("e.txt", "e"), write("f.txt", "f"), "--id-prefix", "b'%", "--jobs", 2
    )
    ids = ["a/7", "b'%7", "a/8", "a/9", "b'%8", "b'%9"]
    assert table(columns="text, id") == list(zip("abcdef", ids, strict=True))

    command("load", "numbers", first)
    assert "--id-prefix" in command.fails("load", "numbers", second)
    assert "ALTER id TYPE text" in command.fails("load", "numbers", second, "--id-prefix", "1")


@pytest.fixture
def low_limit(monkeypatch):
    for module in "records", "json_reader", "json_stream", "text_reader", "csv_layout":
        monkeypatch.setattr(f"pg_curate.files.{module}.MAX_RECORD_CHARS", 50)
    monkeypatch.setattr("pg_curate.files.json_stream._CHUNK", 8)
    monkeypatch.setattr("pg_curate.files.reader._HEAD_BYTES", 12)
    before = csv.field_size_limit()
    yield
    csv.field_size_limit(before)


@pytest.mark.parametrize("size", [38, 39, 49, 50, 99, 100, 500])
@pytest.mark.parametrize(
    ("name", "form", "options", "line"),
    [
        ("a.jsonl", '{{"text": "{}"}}\n', [], 2),
        ("a.txt", "{}\n", [], 2),
        ("a.txt", "{0}\n{0}\n\n", ["--split", "paragraph"], 4),
    ],
)
def test_only_the_record_past_the_limit_is_skipped(
    command, write, table, low_limit, name, form, options, line, size
):
    path = write(name, "".join(map(form.format, ["a", "x" * size, "b"])))
    command("load", "docs", path, "--skip-bad", *options)
    fits = len(form.format("x" * size)) < 50
    assert "".join(text[0] for _, text, _ in table()) == ("axb" if fits else "ab")
    assert table("docs_rejects", "line") == ([] if fits else [(line,)])


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.json", json.dumps(["a", "x" * 500, "b"])), ("a.csv", 'text\na\n"' + "x\n" * 99 + '"\nb')],
    ids=["array", "csv"],
)
def test_a_file_fails_if_the_limit_hides_its_rest(command, write, table, low_limit, name, content):
    assert "is longer than" in command.fails("load", "docs", write(name, content), "--skip-bad")
    assert table() is None


def test_fills_a_table_of_the_users(command, write, db, table):
    db.execute("""
        CREATE TABLE docs (
            id integer GENERATED BY DEFAULT AS IDENTITY (START 5), text text, day date, tags text[],
            n smallint DEFAULT 9, size integer GENERATED ALWAYS AS (length(text)) STORED)""")
    path = write(
        "a.jsonl", [{"text": "a\tb\\\0", "day": "2024-05-06", "tags": ['x"', None], "url": 1}]
    )
    assert 'no column "meta" for url' in command("load", "docs", path)
    assert table(columns="id, text, day::text, tags, n, size") == [
        (5, "a\tb\\�", "2024-05-06", ['x"', None], 9, 5)
    ]
    path = write("b.jsonl", [{"text": "a", "n": 1}, {"text": "b", "n": 70000}])
    assert 'b.jsonl, line 2: 70000 does not fit column "n"' in command.fails("load", "docs", path)


def test_a_files_own_meta_is_not_nested(command, write, table):
    records = [{"text": "", "meta": {"a": 1}, "b": 2}, {"text": "", "meta": {"a": 1}, "a": 2}]
    command("load", "docs", write("a.jsonl", records))
    assert [row[2] for row in table()] == [{"a": 1, "b": 2}, {"meta": {"a": 1}, "a": 2}]


def test_a_bad_line_fails_its_file_or_is_saved(command, write, table):
    good = write("a.jsonl", [{"text": "first"}])
    bad = write(
        "b.jsonl", '{"text": "ok"}\n' * 500 + '{"text": \0\n{"other": 1}\n{"text": "last"}\n'
    )
    assert "b.jsonl, line 501: invalid JSON" in command.fails("load", "docs", good, bad)
    assert table(columns="text") == [("first",)]

    assert "saved 2 rejects in docs_rejects" in command("load", "docs", good, bad, "--skip-bad")
    assert table()[-1] == (502, "last", {})
    assert table("docs_rejects", "line, path, problem, content") == [
        (501, str(bad), "invalid JSON (Expecting value)", '{"text": �'),
        (502, str(bad), 'no field "text"', '{"other":1}'),
    ]


def test_a_truncated_archive_fails_or_gives_its_whole_lines(command, write, table):
    lines = [f"line {n} of the file" for n in range(20_000)]
    packed = gzip.compress("\n".join(lines).encode())
    path = write("a.txt.gz", packed[: len(packed) // 2])
    error = command.fails("load", "docs", path)
    assert table() is None
    said = command("load", "docs", path, "--skip-bad")
    loaded = [row[1] for row in table()]
    assert f"lost all from line {len(loaded) + 1} on" in said
    assert len(loaded) > 9000
    assert loaded == lines[: len(loaded)]
    assert f"a.txt.gz, line {len(loaded) + 1}: the file is truncated" in error
    assert table("docs_rejects", "line") == [(len(loaded) + 1,)]


def test_standard_input(command, table):
    packed = gzip.compress(json.dumps({"text": "piped"}).encode())
    for _ in range(2):
        process = command.start("load", "docs", "-", stdin=subprocess.PIPE)
        process.communicate(packed)
        assert process.returncode == 0
    assert table() == [(1, "piped", {})]


@pytest.mark.parametrize("name", ['"My ""100%s"" {t}"', "x; DROP TABLE y", "a-b"])
def test_names_stay_names(command, write, table, name):
    path = write("a.jsonl", [{"text": "a", 'b %s "c"': 1}, {"oops": 1}])
    command("load", name, path, "--column", 'b %s "c"', "--set", "%=%s'", "--skip-bad")
    command("export", name, "out.jsonl", "--shuffle", 1)
    command("load", "again", "out.jsonl")
    literal = name.removeprefix('"').removesuffix('"').replace('""', '"')
    assert table(literal) == table("again") == [(1, "a", {}, 1, "%s'")]


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.json", "in.json", "a.jsonl", "a.wet"])
def test_memory_is_flat(command, tmp_path, table, name):
    inside = ["--records", "data"] if name == "in.json" else []

    def peak(rows):
        path = tmp_path / f"{rows}{name}"
        texts = [f"{n} " + "word " * 4000 for n in range(rows)]
        if name.endswith("parquet"):
            options = {"compression": "none", "write_batch_size": 16, "use_dictionary": False}
            pq.write_table(pa.table({"text": texts}), path, **options)
        elif name.endswith("arrow"):
            pyarrow.feather.write_feather(pa.table({"text": texts}), path, chunksize=100)
        elif name.endswith("wet"):
            header = "WARC/1.0\r\nWARC-Type: conversion\r\nContent-Length: {}\r\n\r\n"
            path.write_text("".join(f"{header.format(len(t))}{t}\r\n\r\n" for t in texts))
        else:
            records = [f'{{"text": "{text}"}}' for text in texts]
            whole = "\n".join(records) if name.endswith("l") else f"[{','.join(records)}]"
            path.write_text(f'{{"data": {whole}, "version": 1}}' if inside else whole)
        megabytes = command.peak_megabytes("load", "docs", path, *inside)
        path.unlink()
        return megabytes

    # The larger file has 160 MB more. Arrow's allocator keeps up to 30 MB before it levels off.
    assert peak(9000) - peak(1000) < 60
    assert table(columns="count(*)") == [(10_000,)]


@pytest.mark.parametrize("content", ['1,"a, b"\n2,text\n', "1;a, b\n2;text\n", "1\ta, b\n2\ttext"])
def test_csv_without_a_header(command, write, table, content):
    command("load", "docs", write("a.dat", content), "--header", "id,text")
    assert table(columns="id, text") == [(1, "a, b"), (2, "text")]


def test_says_when_an_array_of_records_becomes_one_row(command, write):
    file = write("a.json", [{"data": [{"text": "a"}, {"text": "b"}]}])
    assert 'the 2 items of "data" make one' in command("load", "docs", file, "--text-field", "data")
