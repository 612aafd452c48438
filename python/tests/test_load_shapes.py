"""Files and folders in the shapes in which corpora are published."""

import csv
import gzip
import io
import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from warcio.warcwriter import BufferWARCWriter

from pg_curate.files import expand, json_reader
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


def test_notes_beside_records_are_left_out(command, write, table):
    write("in/data/0.jsonl", TWO)
    write("in/CHANGES.md", "First release")
    write("in/urls.txt", "https://example.org/")
    assert "left out 2 files, such as in/CHANGES.md" in command("load", "docs", "in")
    assert texts(table) == ["one", "two"]
    command("load", "notes", "in", "--format", "text")
    assert [row[1] for row in table("notes")] == ["First release", "https://example.org/"]


@pytest.mark.parametrize("given", ["_out", "_out/**/*.json", "_out/*"])
def test_working_folders_are_left_out(command, write, table, given):
    write("_out/part-0.json", TWO)
    write("_out/_temporary/0/part-0.json", TWO[:1])
    write("_out/_delta_log/0.json", [{"commitInfo": 1}])
    assert "left out 2 working files" in command("load", "docs", given)
    assert texts(table) == ["one", "two"]


def test_documents_under_an_underscore_stay(write, tmp_path):
    post = write("_posts/a.md", "a")
    assert expand([tmp_path]) == [post]


@pytest.mark.parametrize("options", [[], ["--format", "json"]])
def test_a_folder_of_files_without_extensions(command, write, table, options):
    write("in/AA/wiki_00", TWO)
    command("load", "docs", "in", *options)
    assert texts(table) == ["one", "two"]


def test_a_folder_of_source_code(command, write, table):
    for name in "test_a.py", "train.py":
        write(f"src/{name}", f"# {name}\n\npass\n")
    assert "--format" in command.fails("load", "docs", "src")
    command("load", "docs", "src", "--split", "file")
    assert table() == [(1, "# test_a.py\n\npass", {}), (2, "# train.py\n\npass", {})]


@pytest.mark.parametrize("jobs", [1, 2])
def test_partitions_are_fields(command, table, jobs):
    rows = {"sentence": ["a", "b", "c"], "lang": ["dev", "en/GB", None], "year": [2023, 2024, 2024]}
    pq.write_to_dataset(pa.table(rows), "in", partition_cols=["year", "lang"])
    assert "split" not in command("load", "docs", "in", "--column", "year", "--jobs", jobs)
    assert table(columns="text, meta->>'lang', year") == list(zip(*rows.values(), strict=True))


@pytest.mark.parametrize(
    "form", ["{}.jsonl", "{}/0.jsonl", "data/{}-00000-of-00001.jsonl", "squad_{}.jsonl"]
)
def test_rows_of_several_splits_are_marked(command, write, table, form):
    write("train/" + form.format("test"), TWO[:1])
    own = write("train/" + form.format("train"), [TWO[1], {"text": "own", "split": "x"}])
    assert "several splits (test, train)" in command("load", "docs", "train")
    assert table(columns="text, meta->>'split'") == [
        ("one", "test"),
        ("own", "x"),
        ("two", "train"),
    ]
    assert "splits" not in command("load", "alone", own)
    assert table("alone")[0] == (1, "two", {})


def wet(packed=True):
    writer = BufferWARCWriter(gzip=packed)
    writer.write_record(writer.create_warcinfo_record("a.wet", {"operator": "nobody"}))
    for number in range(2):
        record = writer.create_warc_record(
            f"https://example.org/{number}",
            "conversion",
            io.BytesIO(f"Café\nWARC/1.0\n\n{number}".encode()),
            warc_headers_dict={"WARC-Identified-Content-Language": "fra"},
        )
        writer.write_record(record)
    return writer.get_contents()


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.warc.wet.gz", wet()), ("a.wet", wet(False)), ("a", gzip.compress(wet(False)))],
    ids=["members", "plain", "packed whole"],
)
def test_wet(command, write, table, name, content):
    command("load", "docs", write(name, content))
    assert table(columns="text, meta->>'url', meta->>'identified_content_language'") == [
        (f"Café\nWARC/1.0\n\n{n}", f"https://example.org/{n}", "fra") for n in range(2)
    ]


def test_a_cut_wet_file_never_gives_part_of_a_text(write):
    plain = wet(False)
    whole = read(write("a.wet", plain))
    ends = {
        n + 1
        for n in range(len(plain))
        if plain[n + 1 :].lstrip(b"\r\n")[:10] in (b"WARC/1.0\r\n", b"")
    }
    for size in range(1, len(plain)):
        found = read(write("a.wet", plain[:size]))
        if size not in ends or (found and isinstance(found[-1], Bad)):
            assert isinstance(found.pop(), Bad), plain[:size]
        assert found == whole[: len(found)]
    packed = gzip.compress(plain)
    for size in range(10, len(packed)):
        assert isinstance(read(write("a.wet.gz", packed[:size]))[-1], Bad)


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("a.warc", wet(False).replace(b"conversion", b"response"), "WET files"),
        ("wiki_00", '<doc id="7" url="u" title="T">\nT\n</doc>\n', "--json"),
        ("a.json", [{"text": {"0": "a", "1": "b"}, "n": {"0": 1, "1": 2}}], 'orient="records"'),
        ("a.json", [{"q": {"x": "a", "y": "b"}}], 'orient="records"'),
        ("a.json", [{"0": {"text": "a"}, "1": {"text": "b"}}], 'orient="records"'),
        ("a.json", [{"columns": ["text"], "index": [0], "data": [["a"]]}], 'orient="records"'),
        ("a.json", [{"name": "n", "result": {"rows": TWO}}], "--records result.rows"),
    ],
    ids=["warc", "wikiextractor", "columns", "named index", "index", "split", "wrapped"],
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
    assert 'line 3: no field "paragraph" for --records; the fields there are "id", "para' in error
    assert '"data", "version"' in command.fails("load", "docs", path, "--records", "rows")


def test_streamed_records_equal_those_of_a_parsed_object(write, monkeypatch):
    monkeypatch.setattr(json_reader, "_CHUNK", 5)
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


def test_a_saved_dataset(command, table):
    datasets = pytest.importorskip("datasets")
    splits = {"train": datasets.Dataset.from_list(TWO), "test": datasets.Dataset.from_list(TWO[:1])}
    datasets.DatasetDict(splits).save_to_disk("in")
    datasets.load_from_disk("in").map(lambda row: {"size": 1})
    assert list(Path("in/train").glob("cache-*"))
    command("load", "docs", "in")
    assert table(columns="id, text, meta->>'split'") == [
        (1, "one", "test"),
        (2, "one", "train"),
        (3, "two", "train"),
    ]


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


@pytest.mark.parametrize(
    ("call", "rows", "said"),
    [
        ("01-tsv-late-quote.tsv.gz", 4003, "--quoting"),
        ("02-prose-as-table --split file", 2, "loaded"),
        ("03-folder-strays", 3, "left out 2 files"),
        ("04-underscore-folders", 3, "_temporary"),
        ("05-hive-partitions --column lang", 4, "loaded"),
        ("06-splits-merged --column split", 4, "several splits"),
        ("07-table-in-txt.txt", 4, "--text-field"),
        ("07-table-in-txt.txt --text-field First", 3, "loaded"),
        ("10-wet.warc.wet.gz --column url", 2, "loaded"),
        ("11-wikiextractor/wiki_00", None, "--json"),
        ("12-headerless.csv", 2, "--header"),
        ("12-headerless-message.csv", None, "--header"),
        ("13-sharegpt.json", 2, "conversations"),
        ("14-messages.jsonl", 1, "messages"),
        ("15-wrapped-json.json", None, "--records examples"),
        ("15-wrapped-json.json --records examples --text-field input", 2, "loaded"),
        ("16-save-to-disk", 3, "loaded"),
        ("17-no-extension", 3, "loaded"),
        ("18-column-json.json", None, 'orient="records"'),
    ],
)
def test_collected_inputs(command, shared_data, table, call, rows, said):
    name, *options = call.split()
    path = shared_data.parent / "inputs" / name
    if not path.exists():
        pytest.skip(f"no sample files in {path.parent}")
    assert said in (command if rows else command.fails)("load", "docs", path, *options)
    assert table(columns="count(*)") == (rows and [(rows,)])
