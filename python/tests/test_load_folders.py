"""Which files a folder gives, and what their paths say of their rows."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pg_curate.files import expand

TWO = [{"text": "one"}, {"text": "two"}]


def texts(table, name="docs"):
    return [text for _, text in table(name, "id, text")]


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


def test_only_an_exports_broken_link_is_passed_over(command, write, table):
    write("in/a.jsonl", TWO)
    Path("in/b.jsonl").symlink_to(".pg-curate-b/current/b.jsonl")
    command("load", "docs", "in")
    assert texts(table) == ["one", "two"]
    Path("in/c.jsonl").symlink_to("lost.jsonl")
    assert "in/c.jsonl: No such file" in command.fails("load", "docs", "in")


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
    "form",
    [
        "{}.jsonl",
        "{}/0.jsonl",
        "data/{}-00000-of-00001.jsonl",
        "squad_{}.jsonl",
        "split={}/0.jsonl",
    ],
)
def test_several_splits_need_a_choice(command, write, table, form):
    write("train/" + form.format("test"), TWO[:1])
    own = write("train/" + form.format("train"), [TWO[1], {"text": "own", "split": "x"}])
    assert "(test, train); choose with --dataset-split" in command.fails("load", "docs", "train")
    assert "are: test, train" in command.fails("load", "docs", "train", "--dataset-split", "dev")
    assert table() is None
    command("load", "docs", "train", "--dataset-split", "train")
    assert table(columns="text, meta->>'split'") == [("own", "x"), ("two", "train")]
    for choice in ["all"], ["test", "--dataset-split", "train"]:
        command("load", "docs", "train", "--dataset-split", *choice)
        assert table(columns="text, meta->>'split'")[:2] == [("one", "test"), ("own", "x")]
    command("load", "alone", own)
    assert texts(table, "alone") == ["two", "own"]


def test_one_split_is_only_what_it_is(command, write, table):
    write("in/test-0.jsonl", TWO)
    assert 'the split "train"' in command.fails("load", "docs", "in", "--dataset-split", "train")
    command("load", "docs", "in", "--dataset-split", "test")
    assert texts(table) == ["one", "two"]


@pytest.mark.parametrize(
    ("given", "keys"),
    [
        ("exp/lang=de/mine", ["code"]),
        ("exp/lang=de", ["code", "lang"]),
        ("exp/*/mine/*/*.jsonl", ["code", "lang"]),
        ("exp/lang=de/mine/code=007/0.jsonl", ["code"]),
    ],
)
def test_folders_above_the_one_named_are_no_partitions(command, write, table, given, keys):
    write("exp/lang=de/mine/code=007/0.jsonl", TWO[:1])
    command("load", "docs", given)
    assert table() == [(1, "one", {key: {"code": "007", "lang": "de"}[key] for key in keys})]


def test_partitions_keep_their_values_apart(command, write, table):
    for code in "007", "7":
        write(f"in/code={code}/day=__HIVE_DEFAULT_PARTITION__/0.jsonl", [{"text": code}])
    command("load", "docs", "in")
    assert table(columns="text, meta") == [(c, {"code": c, "day": None}) for c in ("007", "7")]


@pytest.mark.parametrize("given", ["in", "in/train/*.arrow"])
def test_a_data_set_that_was_saved_twice(command, write, table, given):
    datasets = pytest.importorskip("datasets")
    datasets.Dataset.from_list([{"text": "old"}] * 3).save_to_disk("in/train", num_shards=3)
    datasets.DatasetDict(train=datasets.Dataset.from_list(TWO)).save_to_disk("in")
    datasets.load_from_disk("in").map(lambda row: {"size": 1})
    write("in/train/config.json", [{"tokenizer": "gpt2"}])
    assert list(Path("in/train").glob("cache-*"))
    command("load", "docs", given)
    assert texts(table) == ["one", "two"]
    Path("in/train/data-00000-of-00001.arrow").unlink()
    assert "which is missing" in command.fails("load", "docs", given)


@pytest.mark.parametrize("given", ["in", "in/*/*.parquet"])
def test_a_delta_table_loads_only_if_nothing_was_deleted(command, write, table, given):
    def commit(number, rows, *actions):
        pq.write_table(pa.Table.from_pylist(rows), write(f"in/a=b c/{number}.parquet", ""))
        added = {"add": {"path": f"a=b%20c/{number}.parquet"}}
        write(f"in/_delta_log/{number:020}.json", [{"commitInfo": {}}, added, *actions])

    commit(0, TWO)
    command("load", "docs", given)
    assert texts(table) == ["one", "two"]
    commit(1, TWO[1:], {"remove": {"path": "a=b%20c/0.parquet"}})
    assert "deleted from the Delta Lake table" in command.fails("load", "later", given)


def test_an_iceberg_table_is_refused(command, write):
    write("in/metadata/00000-a.metadata.json", [{"format-version": 2}])
    pq.write_table(pa.Table.from_pylist(TWO), write("in/data/0.parquet", ""))
    assert "Iceberg" in command.fails("load", "docs", "in/data")


def test_a_column_that_only_a_later_file_has(command, write, table):
    write("in/a.jsonl", TWO[:1])
    write("in/b.jsonl", [{"text": "two", "rank": 3}])
    command("load", "docs", "in", "--column", "rank")
    assert table(columns="text, rank") == [("one", None), ("two", 3)]
    assert 'no field "typo"' in command.fails("load", "new", "in", "--column", "typo")


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_column_with_each_rows_file(command, write, table, jobs):
    command("load", "docs", write("a.txt", "before"))
    files = write("in/b.jsonl", TWO[:1]), write("in/c.jsonl", [{"text": "two", "file": "own"}])
    command("load", "docs", "in", "--file-column", "file", "--jobs", jobs)
    assert table(columns="id, file, meta") == [
        (1, None, {}),
        (2, str(files[0]), {}),
        (3, str(files[1]), {"file": "own"}),
    ]
