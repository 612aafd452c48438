"""Every ordinary way to save the same records gives the same records."""

import bz2
import csv
import datetime
import gzip
import io
import json
import lzma
import random
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pg_curate import CurateError
from pg_curate.files import expand, json_stream, read_records
from pg_curate.files.records import repair
from pg_curate.files.streams import zstd

RECORDS = [
    {"id": "1", "text": "Plain, with a comma", "source": "web"},
    {"id": "2", "text": 'She said "café"; twice\nand 中文 😀', "source": "books"},
    {"id": "3", "text": "back\\slash\ttab \u2028 separator", "source": ""},
]
LINES = [json.dumps(record, ensure_ascii=False) for record in RECORDS]
JSONL = "\n".join(LINES) + "\n"


def as_csv(records=RECORDS, **dialect):
    out = io.StringIO()
    writer = csv.DictWriter(out, records[0], **{"lineterminator": "\n", **dialect})
    writer.writeheader()
    writer.writerows(records)
    return out.getvalue()


def as_parquet(table, **options):
    out = io.BytesIO()
    pq.write_table(table, out, **options)
    return out.getvalue()


def large_window(data):
    """Streaming hides the size, so the frame asks for all of its 1 GB window."""
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 30})
    return compressor.compress(data) + compressor.flush()


CSV = as_csv()
SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: f"\n\n{text}\n \n".encode(),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip twice": lambda text: gzip.compress(gzip.compress(text.encode())),
    "gzip members": lambda text: (
        gzip.compress(text[:30].encode()) + gzip.compress(text[30:].encode())
    ),
    "zstd frames": lambda text: (
        zstd.compress(text[:30].encode()) + zstd.compress(text[30:].encode())
    ),
    "zstd large window": lambda text: large_window(text.encode()),
    "zstd skippable frame": lambda text: b"\x50\x2a\x4d\x18\0\0\0\0" + zstd.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
}


@pytest.mark.parametrize("how", SAVED_AS)
@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.jsonl", JSONL, RECORDS),
        ("a.json", json.dumps(RECORDS, indent=1) + "\n", RECORDS),
        ("a.csv", CSV, RECORDS),
        (
            "a.txt",
            "[1] one, two\n\n{é} 中文 and more\n",
            [{"text": "[1] one, two"}, {"text": "{é} 中文 and more"}],
        ),
    ],
    ids=["jsonl", "json", "csv", "text"],
)
def test_encodings_line_ends_and_archives(write, how, name, text, expected):
    assert list(read_records(write(name, SAVED_AS[how](text)))) == expected


CONTENTS = {
    "lines": JSONL,
    "array": json.dumps(RECORDS),
    "array by lines": "[\n" + ",\n".join(LINES) + "\n]",
    "a comma after each line": "[\n" + "".join(f"{line},\n" for line in LINES) + "]\n",
    "a comma after each record": "[" + "".join(f"{line}, " for line in LINES) + "]",
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "joined without newlines": "".join(LINES),
    "joined with marks": "".join(f"\ufeff{line}\n" for line in LINES),
    "csv": CSV,
    "parquet": as_parquet(pa.Table.from_pylist(RECORDS)),
}


@pytest.mark.parametrize("content", CONTENTS)
@pytest.mark.parametrize("name", ["a.jsonl.zst", "a.json", "a.csv", "a.txt", "a.parquet", "a"])
def test_content_decides_over_the_name(write, name, content):
    assert list(read_records(write(name, CONTENTS[content]))) == RECORDS


TABLES = {
    "semicolons": as_csv(delimiter=";"),
    "tabs": as_csv(delimiter="\t"),
    "pipes": as_csv(delimiter="|"),
    "all quoted": as_csv(quoting=csv.QUOTE_ALL),
    "rows end in crlf": as_csv(lineterminator="\r\n"),
    "title": "Exported documents\n" + CSV,
    "title with commas": "Documents, as of May, 2024\n\n" + CSV,
    "padded title": "Documents;;\n;;\n" + as_csv(delimiter=";"),
    "sep line": "sep=;\n" + as_csv(delimiter=";"),
    "empty rows": CSV + ",,\n,,\n",
    "trailing delimiters": as_csv(lineterminator=",\n"),
    "header repeated": as_csv(RECORDS[:1]) + as_csv(RECORDS[1:]),
}


@pytest.mark.parametrize("kind", TABLES)
def test_csv_dialects(write, kind):
    assert list(read_records(write("a.csv", TABLES[kind]))) == RECORDS


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("text\none, two\nthree; four\n", ["one, two", "three; four"]),
        ('text\n"one, ""two"""\ntext\n', ['one, "two"', "text"]),
        ('id\ttext\n1\t"Hi" she said\n2\t"open\n3\tend\n', ['"Hi" she said', '"open', "end"]),
        ('text,n\r\n"a\r\nb",1\r\n"c\nd",2\r\n', ["a\r\nb", "c\nd"]),
        ('id, text\n1, "a, b"\n', ["a, b"]),
        ('id,text\n1,"' + "x y\n" * 2_500_000 + '"\n2,z\n', ["x y\n" * 2_500_000, "z"]),
    ],
    ids=[
        "one column",
        "one quoted column",
        "tabs without quoting",
        "mixed ends",
        "spaces",
        "10 MB",
    ],
)
def test_csv_texts(write, content, texts):
    assert [record["text"] for record in read_records(write("a.csv", content))] == texts


def test_a_cell_that_reads_text_is_not_the_header(write):
    records = [{"kind": "image", "caption": "a cat"}, {"kind": "text", "caption": "a dog"}]
    assert list(read_records(write("a.csv", as_csv(records)))) == records


@pytest.mark.parametrize("delimiter", ";\t")
def test_commas_in_every_cell_do_not_hide_the_delimiter(write, delimiter):
    records = [{"n": str(n), "list": "a,b,c,d"} for n in range(4)]
    assert list(read_records(write("a.csv", as_csv(records, delimiter=delimiter)))) == records


def test_prose_is_not_a_table(write):
    assert list(read_records(write("a.txt", "Text, and more"))) == [{"text": "Text, and more"}]


def test_random_tables_and_arrays_read_back(write, monkeypatch):
    monkeypatch.setattr(json_stream, "_CHUNK", 7)
    rng = random.Random(1)
    for _ in range(300):
        records = [
            {"id": str(n), "text": "".join(rng.choices('ab ,;|\n"\\[]{}é😀', k=rng.randrange(30)))}
            for n in range(rng.randint(1, 6))
        ]
        table = as_csv(records, delimiter=rng.choice(",;\t|"))
        array = json.dumps(
            records, indent=rng.choice([None, 0, 2]), ensure_ascii=rng.random() < 0.5
        )
        assert list(read_records(write("a.csv", table))) == records, table
        assert list(read_records(write("a.json", array))) == records, array


def test_an_array_reads_as_python_reads_it(write, monkeypatch):
    rng = random.Random(4)
    pieces = ["NaN", "Infinity", "d83d", ",]", *'-\\u\ud83d\0😀\ufeff" 1\n,]}']
    numbers = [float("nan"), float("inf"), -float("inf"), 2**70, -0.0, 1e-7, 1e300, 3, True, None]

    def text():
        return "".join(rng.choices(pieces, k=rng.randrange(9)))

    for _ in range(300):
        monkeypatch.setattr(json_stream, "_CHUNK", rng.choice([1, 3, 7, 999]))
        records = [{"text": text(), "in": {text(): rng.choices(numbers, k=3)}} for _ in range(3)]
        joined = "\ufeff".join(json.dumps(part) for part in (records[:1], records[1], records[2:]))
        found = list(read_records(write("a.json", joined + "\n\x1a")))
        assert repr(found) == repr(repair(records)), joined


def test_parquet_types(write):
    moment = datetime.datetime(2024, 5, 6, 7, 8, 9)
    table = pa.table(
        {
            "text": pa.array(["a"], pa.large_string()),
            "kind": pa.array(["b"]).dictionary_encode(),
            "nested": [{"at": moment, "tags": [["x", "y"]]}],
            "nanoseconds": pa.array([1], pa.timestamp("ns")),
            "pairs": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())),
            "json": pa.array(['{"a": [1]}'], pa.json_()),
            "invalid": pa.array([b"a\xffb"]).view(pa.string()),
        }
    )
    assert list(read_records(write("a.parquet", as_parquet(table)))) == [
        {
            "text": "a",
            "kind": "b",
            "nested": {"at": "2024-05-06 07:08:09.000000", "tags": [["x", "y"]]},
            "nanoseconds": "1970-01-01 00:00:00.000000001",
            "pairs": {"k": 1},
            "json": {"a": [1]},
            "invalid": "a\ufffdb",
        }
    ]


def zipped():
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("a.jsonl", JSONL)
    return out.getvalue()


DAMAGED = [
    ("a.jsonl", JSONL + '{"text": "cut\n' + JSONL, "a.jsonl, line 4: invalid JSON"),
    ("a", '{"text": oops}\n' + JSONL, "a, line 1: invalid JSON"),
    ("a.jsonl", JSONL + "17\n", "line 4: expected a JSON object"),
    ("a.jsonl", "<html>Not found</html>", "line 1: invalid JSON"),
    ("a.jsonl", '{"a": ' + "[" * 100_000, "line 1: JSON is nested too deeply"),
    ("a.json", '[\n{"text": "a"},\n{"text": "b"}\n', r"record 3: invalid JSON \(premature EOF"),
    ("a.json", '[\n{"text": "a"},\n{"text":\nb}]', "record 2: invalid JSON .* near .*b}]"),
    ("a.json", '[{"text": "a"}, {"n": 1NaN}]', "record 2: invalid JSON"),
    ("a.json", '[{"text": "a"}, {"n": \0}]', "record 2: invalid JSON"),
    ("a.json", '[{"text": "a"}, ' + "[" * 100_000, "record 2: JSON is nested too deeply"),
    ("a.gz", gzip.compress(JSONL.encode())[:-8], "line 4: the file is truncated"),
    ("a.gz", gzip.compress(JSONL.encode())[:12], "line 1: the file is truncated"),
    (
        "a.zst",
        zstd.compress(JSONL.encode()) + zstd.compress(JSONL.encode())[:-9],
        "line 4: the file is",
    ),
    ("a.parquet", CONTENTS["parquet"][:-20], "row 1: the Parquet file is truncated"),
    ("a.csv", CSV + "4,too,many,fields\n", "line 6: found 4 fields where the header has 3"),
    ("a.csv", CSV + "4,few\n", "line 6: found 2 fields"),
    ("a.csv", CSV + '4,"never closed,web\n5,b,c\n', "line 6: invalid CSV .* quotation marks"),
    ("a.csv", "text,text\na,b\n", 'line 1: the header names "text" 2 times'),
    ("a.csv", zipped(), "a.csv is a ZIP archive"),
    ("a.parquet", "version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ("a.bin", bytes([1, 2, 3, 0, 0, 0]) * 50, "not a text file"),
]


@pytest.mark.parametrize(("name", "content", "message"), DAMAGED, ids=[row[2] for row in DAMAGED])
def test_damage_is_named(write, name, content, message):
    with pytest.raises(CurateError, match=message):
        list(read_records(write(name, content)))


@pytest.mark.parametrize("content", [JSONL, json.dumps(RECORDS * 9)], ids=["lines", "array"])
def test_a_record_past_the_limit_is_refused(write, monkeypatch, content):
    for module in "json_reader", "json_stream", "records":
        monkeypatch.setattr(f"pg_curate.files.{module}.MAX_RECORD_CHARS", 20)
    monkeypatch.setattr(json_stream, "_CHUNK", 8)
    with pytest.raises(CurateError, match=" 1: a record is longer than"):
        list(read_records(write("a.json", content)))


def test_folders_and_globs(write, tmp_path):
    wanted = [write(name, JSONL) for name in ("d[1]/a.jsonl", "d[1]/b/c.json.gz", "d[1]/d.csv")]
    for name in ("README.md", "LICENSE.txt", "dataset_info.json", ".git/a.txt", "_SUCCESS", "a.py"):
        write(f"d[1]/{name}", "x")
    assert expand([tmp_path / "d[1]"]) == wanted
    assert expand([wanted[2], f"{tmp_path}/**/*.json.gz", wanted[1]]) == [wanted[2], wanted[1]]
    with pytest.raises(CurateError, match=r"\*.tsv: no such file"):
        expand([tmp_path / "*.tsv"])
