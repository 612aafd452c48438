"""Files and folders in the shapes in which corpora are published."""

import csv
import gzip
import io
import json
import random

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from pg_curate.files import json_stream
from pg_curate.files.reader import Reader
from pg_curate.files.records import Bad, ReadOptions

TWO = [{"text": "one"}, {"text": "two"}]


def read(path, **options):
    with Reader(path, ReadOptions(**options)) as reader:
        return [entry for _, entry in reader]


def texts(table):
    return [text for _, text in table(columns="id, text")]


# Longer than the part of a file that is sampled.
PLAIN_ROWS = "text\tn\n" + f"{'plain ' * 20}\t0\n" * 3000


@pytest.mark.parametrize(
    ("tail", "options", "last"),
    [
        ('"Late\t1\nQuiet\t2\nand wet."\t3\n', [], ['"Late', "Quiet", 'and wet."']),
        ('"Late\t1\n' + "Quiet\t2\n" * 1500, [], ['"Late', *["Quiet"] * 1500]),
        ('"Go"\t1\n"Go," he said\t2\n', [], ['"Go"', '"Go," he said']),
        ('"Two\nlines"\t1\n"a ""b"""\t2\n', [], ["Two\nlines", 'a "b"']),
        ('"Go"\t1\n', [], ["Go"]),
        ('"Go"\t1\n', ["--quoting", "none"], ['"Go"']),
        ('"a\t1\nb"\t2\n', ["--quoting", "double"], ["a\t1\nb"]),
    ],
    ids=["closed", "open", "speech", "quoted", "either", "none", "double"],
)
def test_a_late_quotation_mark_between_tabs(command, write, table, tail, options, last):
    said = command("load", "docs", write("a.tsv", PLAIN_ROWS + tail), *options)
    assert texts(table)[3000:] == last
    assert ("--quoting" in said) == (last in (["Go"], ['"Late', "Quiet", 'and wet."']))


def test_random_tab_separated_files_keep_their_rows(write):
    rng = random.Random(2)
    for _ in range(500):
        rows = [[str(n), "".join(rng.choices('ab "', k=rng.randint(1, 5)))] for n in range(5)]
        path = write("a.tsv", "id\ttext\n" + "".join(f"{n}\t{text}\n" for n, text in rows))
        assert [record["id"] for record in read(path)] == list("01234"), rows
        assert [list(record.values()) for record in read(path, quoting="none")] == rows

        rows[rng.randrange(5)][1] += rng.choice(["\nc", "\tc", '"'])
        out = io.StringIO()
        csv.writer(out, delimiter="\t").writerows([["id", "text"], *rows])
        assert [list(r.values()) for r in read(write("b.tsv", out.getvalue()))] == rows


@pytest.mark.parametrize("name", ["a.md", "a.txt", "a"])
@pytest.mark.parametrize(
    "prose", ["| Day | Content |\n|---|---|\n| 1 | Tides |", "Body, soul\nUp, down"]
)
def test_prose_is_never_a_table(command, write, table, name, prose):
    command("load", "lines", write(name, prose))
    assert [row[1] for row in table("lines")] == prose.split("\n")


@pytest.mark.parametrize("content", ["id,text\n1,a", '{"text": "a"}'])
def test_split_means_text_unless_the_name_says_records(command, write, table, content):
    files = write("a.txt", content), write("b.py", content), write("c.jsonl", TWO)
    assert "c.jsonl: --split is for text" in command("load", "docs", *files, "--split", "file")
    assert texts(table) == [content, content, "one", "two"]


def test_a_table_in_a_text_file(command, write, table):
    path = write("a.txt", "Score\tFirst\n1\tRain, all day.\n0\tSun.\n")
    assert "--text-field" in command("load", "lines", path)
    command("load", "docs", path, "--text-field", "First")
    assert table() == [(1, "Rain, all day.", {"Score": "1"}), (2, "Sun.", {"Score": "0"})]


@pytest.mark.parametrize(
    "content",
    [
        "Which part?,body,B\nWhy?,so,A\n",
        "Title\nid,text\n1,a\n2,b\n",
        "Why?,1\nHow?,2\n",
        "a,a\nb,c\n",
    ],
)
def test_a_doubt_about_the_header_names_the_option(command, write, content):
    run = command if "body" in content or "text" in content else command.fails
    assert "--header" in run("load", "docs", write("a.csv", content))


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("wiki_00", '<doc id="7" url="u" title="T">\nT\n</doc>\n', "--json"),
        ("a.json", [{"text": {"0": "a", "1": "b"}, "n": {"0": 1, "1": 2}}], 'orient="records"'),
        ("a.json", [{"q": {"x": "a", "y": "b"}}], 'orient="records"'),
        ("a.json", [{"0": {"text": "a"}, "1": {"text": "b"}}], 'orient="records"'),
        ("a.json", [{"columns": ["text"], "index": [0], "data": [["a"]]}], 'orient="records"'),
        ("a.json", [{"name": "n", "result": {"rows": TWO}}], "--records result.rows"),
    ],
    ids=["wikiextractor", "columns", "named index", "index", "split", "wrapped"],
)
def test_a_refusal_names_the_remedy(command, write, table, name, content, advice):
    assert advice in command.fails("load", "docs", write(name, content), "--skip-bad")
    assert table() is None


ARTICLE = {
    "id": "article",
    "paragraphs": [{"qas": [{"id": "a", "q": "Why?"}, {"id": "b", "q": "How?"}], "context": "So."}],
    "title": "T",
}
SQUAD = {"data": [ARTICLE, {"paragraphs": []}], "version": 2, "others": TWO}


@pytest.mark.parametrize("name", ["a.json", "a.json.gz", "array.json", "a.jsonl", "a.parquet"])
def test_records_inside_others_inherit_their_fields(command, write, table, name):
    path = write(name, json.dumps([SQUAD] if "array" in name else SQUAD, indent=1))
    if name.endswith("gz"):
        write(name, gzip.compress(path.read_bytes()))
    elif name.endswith("jsonl"):
        write(name, [{"data": []}, SQUAD])
    elif name.endswith("parquet"):
        pq.write_table(pa.Table.from_pylist([SQUAD]), path)
    said = command("load", "docs", path, "--records", "data.paragraphs.qas", "--text-field", "q")
    meta = {"context": "So.", "title": "T", "data.id": "article", "version": 2}
    assert table() == [("a", "Why?", meta), ("b", "How?", meta)]
    assert 'left out "others"' in said


def test_a_wrong_path_to_records_lists_the_fields(command, write):
    path = write("a.json", json.dumps(SQUAD, indent=1))
    error = command.fails("load", "docs", path, "--records", "data.paragraph")
    assert 'record 1: no field "paragraph" for --records; the fields there are "id", "para' in error
    assert '"data", "version"' in command.fails("load", "docs", path, "--records", "rows")


def test_streamed_records_equal_those_of_a_parsed_object(write, monkeypatch):
    monkeypatch.setattr(json_stream, "_CHUNK", 5)
    rng = random.Random(3)

    def value(depth):
        kind = rng.randrange(4 if depth else 2)
        if kind == 2:
            return [value(depth - 1) for _ in range(rng.randrange(4))]
        return members(depth - 1) if kind == 3 else [rng.randrange(10**9), "x y"][kind]

    def members(depth):
        return {name: value(depth) for name in rng.sample("abcd", rng.randint(1, 4))}

    found = 0
    for _ in range(600):
        whole, path = members(3), rng.choice(["a", "a.b", "a.a.b"])
        streamed, parsed = (
            [
                getattr(entry, "problem", entry)
                for entry in read(write("a.json", text), records=path)
            ]
            for text in (json.dumps(whole), json.dumps([whole]))
        )
        assert streamed == parsed, (whole, path)
        found += sum(isinstance(entry, dict) for entry in parsed)
    assert found > 100


def test_a_cut_object_never_passes_for_a_whole_one(write):
    text = json.dumps({"a": 1, "rows": TWO, "b": 2})
    for size in range(1, len(text)):
        assert isinstance(read(write("a.json", text[:size]), records="rows")[-1], Bad), text[:size]


def test_an_arrow_file_whole_and_damaged(write):
    rows = [{"text": f"row {n}", "tags": [n]} for n in range(20)]
    path = write("a.feather", "")
    pyarrow.feather.write_feather(pa.Table.from_pylist(rows), path, compression="uncompressed")
    assert read(path) == rows
    whole = path.read_bytes()
    assert "truncated or damaged" in read(write("a.arrow", whole[:-30]))[-1].problem
    offsets = b"".join(n.to_bytes(4, "little") for n in (5, 10, 15))
    damaged = whole.replace(offsets, offsets[:7] + b"\x7f" + offsets[8:], 1)
    assert "truncated or damaged" in read(write("a.arrow", damaged))[-1].problem


STORIES = ["A mole dug.\nIt was deep.", "  A hen wrote.\n\nShe was proud.", "Rain."]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_documents_between_marks(command, write, table, end):
    path = write("a.txt", "".join(f"{s}\n<|endoftext|>\n" for s in STORIES).replace("\n", end))
    for options in [], ["--split", "paragraph"]:
        assert "--separator '<|endoftext|>'" in command.fails("load", "docs", path, *options)
    command("load", "docs", path, "--separator", "<|endoftext|>")
    assert texts(table) == STORIES


def test_a_separator_may_be_a_whole_line(command, write, table):
    command("load", "docs", write("a", "5% off\n%\nnow\n"), "--separator", r"\n%\n")
    assert texts(table) == ["5% off", "now"]


def test_separated_documents_cross_the_ends_of_chunks(write, monkeypatch):
    monkeypatch.setattr("pg_curate.files.text_reader._CHUNK", 3)
    rng = random.Random(5)
    for _ in range(200):
        documents = ["".join(rng.choices("ab<", k=rng.randint(1, 9))) for _ in range(4)]
        path = write("a.txt", "\n<end>\n".join(documents))
        with Reader(path, ReadOptions(separator="<end>")) as reader:
            assert list(reader) == [(2 * n + 1, {"text": d}) for n, d in enumerate(documents)]


def test_the_text_is_where_a_record_has_one(command, write, table):
    pq.write_table(pa.table({"text": pa.nulls(2, pa.string()), "content": ["a", "b"]}), "a.parquet")
    assert 'took the field "content"' in command("load", "docs", "a.parquet")
    mixed = [{"text": "c", "content": None}, {"text": None, "content": "d"}, {"text": None}]
    assert '"text" is null in 1 row' in command("load", "docs", write("b.jsonl", mixed))
    assert texts(table) == ["a", "b", "c", "d", None]


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
def test_a_dictionary_of_long_texts_takes_little_memory(command, table, name):
    def peak(rows):
        texts = pa.DictionaryArray.from_arrays([0] * rows, ["word " * 40_000])
        if name.endswith("arrow"):
            pyarrow.feather.write_feather(pa.table({"text": texts}), f"{rows}{name}")
        else:
            pq.write_table(pa.table({"text": texts}), f"{rows}{name}", store_schema=False)
        return command.peak_megabytes("load", "docs", f"{rows}{name}")

    assert peak(1024) - peak(100) < 60
    assert table(columns="count(*)") == [(1124,)]


@pytest.mark.parametrize("coded", [False, True])
@pytest.mark.parametrize("kind", [(pa.binary(), pa.string()), (pa.binary_view(), pa.string_view())])
def test_arrow_strings_of_any_kind_are_repaired(command, table, kind, coded):
    values = pa.array([b"fine", b"more than twelve \xff bytes"], kind[0]).view(kind[1])
    column = pa.DictionaryArray.from_arrays([0, 1], values) if coded else values
    with pa.ipc.new_stream("a.arrow", pa.schema({"text": column.type})) as stream:
        stream.write_table(pa.table({"text": column}))
    assert "repaired 1 row" in command("load", "docs", "a.arrow")
    assert texts(table) == ["fine", "more than twelve \ufffd bytes"]
