"""pg-curate export to .bin and .idx, read back by Megatron's own code."""

import importlib
import importlib.util
import json
import random
import sys
from bisect import bisect_right
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

from pg_curate.exporting import megatron as writer
from support import small_tokenizer
from support.small_tokenizer import END

MODEL = ("--tokenizer", "model")


@pytest.fixture
def megatron():
    """Megatron's indexed_dataset, without the rest of the package, which wants a GPU stack."""
    pytest.importorskip("torch")
    found = importlib.util.find_spec("megatron")
    if found is None:
        pytest.skip("needs megatron-core")
    core, utils = ModuleType("megatron.core"), ModuleType("megatron.core.utils")
    core.__path__ = [f"{folder}/core" for folder in found.submodule_search_locations]
    utils.log_single_rank = lambda *arguments: None
    sys.modules.update({core.__name__: core, utils.__name__: utils})
    yield importlib.import_module("megatron.core.datasets.indexed_dataset")
    for name in [name for name in sys.modules if name.partition(".")[0] == "megatron"]:
        del sys.modules[name]


@pytest.fixture
def tokenizer(command):
    return small_tokenizer.save()


@pytest.fixture
def docs(db):
    db.execute("CREATE TABLE docs (id integer, text text, tokens integer DEFAULT 7)")
    small_tokenizer.fill(db, random.Random(0), "docs", 50)
    db.execute("INSERT INTO docs VALUES (50, NULL), (51, '')")


def keys(prefix):
    return [json.loads(line) for line in Path(f"{prefix}.keys.jsonl").read_text().splitlines()]


def manifest():
    return json.loads(Path("a_bin.manifest").read_text())


@pytest.mark.parametrize(
    ("vocabulary", "kind"), [(300, "uint16"), (65_499, "uint16"), (65_500, "int32")]
)
def test_the_files_are_those_that_megatron_writes(
    command, db, docs, table, megatron, monkeypatch, vocabulary, kind
):
    monkeypatch.setattr(writer, "_INDEX_ROWS", 7)
    tokenizer = small_tokenizer.save(added=vocabulary - 280)
    db.execute(f"UPDATE docs SET text = text || '<{vocabulary - 281}>' WHERE id = 1")
    command("export", "docs", "a.bin", *MODEL)

    builder = megatron.IndexedDatasetBuilder("b.bin", megatron.DType.optimal_dtype(vocabulary))
    for _, text, _ in table():
        ids = [0, *tokenizer.encode(text or "").ids, tokenizer.token_to_id(END)]
        builder.add_document(ids, [len(ids)])
    builder.finalize("b.idx")
    assert Path("a.bin").read_bytes() == Path("b.bin").read_bytes()
    assert Path("a.idx").read_bytes() == Path("b.idx").read_bytes()
    assert manifest()["tokenizer"]["dtype"] == kind
    assert np.fromfile("a.bin", kind).max() == vocabulary - 1


def test_a_position_leads_back_to_its_row(command, docs, table, tokenizer, megatron):
    command("export", "docs", "a.bin", *MODEL, "--shards", 3, "--shuffle", 5)
    rows = {key: rest for key, *rest in table(columns="id, text, curate.text_hash(text)::text")}
    seen, sizes = [], []
    for prefix in (f"a-{n:05}-of-00003" for n in range(3)):
        dataset, lines = megatron.IndexedDataset(prefix), keys(prefix)
        for sequence, line in zip(dataset[:], lines, strict=True):
            text, text_hash = rows[line["id"]]
            assert (tokenizer.decode(sequence), line["text_hash"]) == (text or "", text_hash)
        stream, starts = np.fromfile(f"{prefix}.bin", "<u2"), [line["start"] for line in lines]
        for position, token in enumerate(stream):
            number = bisect_right(starts, position) - 1
            assert dataset[number][position - starts[number]] == token
        assert [line["tokens"] for line in lines] == list(dataset.sequence_lengths)
        seen += [line["id"] for line in lines]
        sizes.append(len(stream))
    assert seen != sorted(seen) == list(rows)
    assert [file["tokens"] for file in manifest()["files"] if "tokens" in file] == sizes
    assert (manifest()["tokens"], manifest()["rows"]) == (sum(sizes), len(rows))


def test_a_new_export_replaces_all_the_files_of_the_last(command, docs, tokenizer, write):
    command("export", "docs", "out/a.bin", *MODEL, "--shards", 2, "--loss-mask")
    command("export", "docs", "out/a.bin", *MODEL)
    names = {path.name for path in Path("out").iterdir()}
    assert names == {"a.bin", "a.idx", "a.keys.jsonl", "a_bin.manifest"}
    write("b.idx", "someone else's")
    assert "b.idx exists" in command.fails("export", "docs", "b.bin", *MODEL)
    assert "token ids, not text" in command.fails("load", "again", "out/a_bin.manifest")


@pytest.mark.parametrize("shards", [1, 2])
def test_the_keys_of_tokens_are_not_loaded_as_text(command, docs, table, tokenizer, shards):
    command("export", "docs", "out/a.bin", *MODEL, "--shards", shards)
    assert "out holds token ids, not text" in command.fails("load", "again", "out")
    assert '"text_hash" looks like a key' in command.fails("load", "again", "out/*.jsonl")
    command("export", "docs", "out/b.jsonl")
    command("load", "again", "out")
    assert table("again", "id, text") == table("docs", "id, text")


@pytest.mark.parametrize("loaded_again", [False, True])
def test_masks_are_refused_or_written(command, db, tokenizer, megatron, loaded_again):
    db.execute("""
        CREATE TABLE docs AS
        SELECT id, 'é😀 plants need light 日本語' AS text FROM generate_series(1, 2) id;
        CREATE TABLE losses (id integer, span int4range, loss float8);
        INSERT INTO losses
        VALUES (1, '[3,9)', 1), (1, '[10,14)', 9), (1, '[21,24)', 9), (2, '[3,9)', 1);
        SELECT curate.prune('docs', 'losses', 'cut', quantile => 0.5, method => 'head')""")
    if loaded_again:
        command("export", "cut", "cut.jsonl")
        command("load", "again", "cut.jsonl")
    export = "export", "again" if loaded_again else "cut", "a.bin", *MODEL
    assert "id 1 has masked spans" in command.fails(*export)
    assert not Path("a.bin").exists()

    command(*export, "--loss-mask", "--start-token", "<|start|>")
    ids, masks = megatron.IndexedDataset("a"), megatron.IndexedDataset("a_loss_mask")
    hidden = [tokenizer.decode(ids[n][masks[n] == 0]).replace(" ", "") for n in range(2)]
    assert hidden == ["need日本語", ""]
    assert [line["masked_spans"] for line in keys("a")] == [[[10, 14], [21, 24]], []]
    assert manifest()["masked_tokens"] == (masks[0] == 0).sum()


def test_start_and_end_tokens(command, db, tokenizer):
    db.execute("CREATE TABLE docs AS SELECT 1 AS id, 'alpha<|end|>beta' AS text")
    assert "is also inside the text of 1 row" in command("export", "docs", "a.bin", *MODEL)
    options = "--split-special-tokens", "--start-token", "<|start|>"
    assert "inside" not in command("export", "docs", "a.bin", *MODEL, *options)
    first, *body, last = np.fromfile("a.bin", "<u2")
    assert (first, tokenizer.decode(body), last) == (0, "alpha<|end|>beta", 1)

    db.execute("UPDATE docs SET text = '<|start|>alpha<|end|>'")
    assert "inside" not in command("export", "docs", "a.bin", *MODEL)
    assert list(np.fromfile("a.bin", "<u2")) == [0, *tokenizer.encode("alpha").ids, 1]
    db.execute("UPDATE docs SET text = ''")
    command("export", "docs", "a.bin", *MODEL, "--start-token", "")
    assert list(np.fromfile("a.bin", "<u2")) == [1]

    Path("model/tokenizer_config.json").unlink()
    assert "--end-token, such as one of <|start|> <|end|>" in command.fails(
        "export", "docs", "a.bin", *MODEL
    )
    assert 'no token "</s>"' in command.fails(
        "export", "docs", "a.bin", *MODEL, "--end-token", "</s>"
    )
    Path("model/config.json").write_text('{"eos_token_id": 0}')
    command("export", "docs", "a.bin", *MODEL)
    assert manifest()["tokenizer"]["end_token"] == "<|start|>"


def test_options_that_do_not_fit_the_format(command, docs):
    assert "needs --tokenizer" in command.fails("export", "docs", "a.bin")
    assert "--tokenizer needs a PATH" in command.fails("export", "docs", "a.jsonl", *MODEL)
    assert "--labels needs a PATH" in command.fails("export", "docs", "a.bin", "--labels")


def test_no_rows(command, db, docs, tokenizer):
    db.execute("TRUNCATE docs")
    assert "0 rows of docs as 0 tokens" in command("export", "docs", "a.bin", *MODEL)
    assert (manifest()["tokens"], Path("a.idx").stat().st_size) == (0, 42)
