"""Reading a corpus."""

import json

import pytest
from torch.utils.data import DataLoader

from pg_curate import CorpusDataset, CurateError
from pg_curate.training.sources import is_file


def test_rows_with_text_and_their_hashes(docs):
    docs.execute("INSERT INTO docs VALUES (0, NULL), (-1, '')")
    query = "SELECT id, text, uuid_send(curate.text_hash(text)) FROM docs WHERE id > 0 ORDER BY id"
    assert [row[:3] for row in CorpusDataset("docs")] == docs.execute(query).fetchall()


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_see_each_row_once_and_share_no_connection(docs, texts, start):
    data = CorpusDataset("docs")
    # A lock left behind would hold this up, and a worker that read the table would fail.
    docs.execute("SET lock_timeout = '5s'; DROP TABLE docs CASCADE")
    loader = DataLoader(
        data, 4, True, num_workers=2, collate_fn=list, multiprocessing_context=start
    )
    assert sorted(row[:2] for rows in loader for row in rows) == sorted(texts.items())


def test_ranks_see_each_row_once(docs, texts, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "3")
    docs.execute("UPDATE docs SET text = '<|start_of_fact|>a<|end_of_fact|>' WHERE id = 2")
    shards = []
    for rank in "012":
        monkeypatch.setenv("RANK", rank)
        shards.append(CorpusDataset("docs", shard=True))
    assert sorted(row.id for shard in shards for row in shard) == list(texts)
    assert [(len(shard), shard.facts) for shard in shards] == [(8, True), (8, True), (7, True)]


def test_odd_names(db):
    db.execute('CREATE TABLE "A/b %s""" AS SELECT \'k\' AS "The key", \'a\' AS "100%"')
    data = CorpusDataset('"A/b %s"""', id_column="The key", text_column="100%")
    assert data[0][:2] == ("k", "a")


@pytest.mark.parametrize(
    "spans",
    [
        "int4range(3, 5)",
        "int4multirange(int4range(3, 5))",
        "ARRAY[int4range(3, 5)]",
        "ARRAY[[3, 5]]",
        "ARRAY[3, 5]",
        "'[[3, 5]]'::jsonb",
    ],
)
def test_a_column_of_spans(db, spans):
    db.execute(f"CREATE TABLE t AS SELECT 1 AS id, 'in 東京' AS text, {spans} AS answers")
    db.execute("INSERT INTO t VALUES (2, 'none', NULL)")
    assert [row.spans for row in CorpusDataset("t", spans_column="answers")] == [[(3, 5)], []]


def test_masked_spans_come_through_a_chain_and_an_export(marked_docs, cli):
    cli("score docs --losses losses")
    marked_docs.execute("SELECT curate.prune('docs', 'losses', 'p', quantile => 0.5)")
    marked_docs.execute("SELECT curate.dedup('p', 'q')")
    decided = marked_docs.execute("SELECT masked_spans FROM p_decisions ORDER BY id")
    expected = [[(span.lower, span.upper) for span in spans or []] for (spans,) in decided]
    assert any(expected)
    assert [row.masked_spans for row in CorpusDataset("q")] == expected
    cli("export q q.parquet")
    assert sorted(CorpusDataset("q.parquet")) == list(CorpusDataset("q"))


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"id": 1, "body": "a"}, 'no field "text"; its fields are id, body'),
        ({"id": None, "text": "a"}, "an id must be"),
        ({"id": 7, "text": 5}, "row 7: its text is of type int"),
        ({"id": 7, "text": "<|start_of_fact|>a"}, "row 7: the fact at"),
        ({"id": 7, "text": "abc", "masked_spans": [[0, 1]]}, "row 7: it has masked spans"),
        ({"id": 7, "text": "abc"}, "has no facts"),
    ],
)
def test_bad_rows_are_named(tmp_path, record, message):
    (tmp_path / "bad.jsonl").write_text(json.dumps(record))
    with pytest.raises(CurateError, match=message):
        CorpusDataset("bad.jsonl", facts=True)


def test_files_are_told_from_relations():
    assert all(map(is_file, ["a.jsonl", "a.JSONL.zst", "a-*.parquet", "out/", "./out"]))
    assert not any(map(is_file, ["docs", "public.docs", "jsonl", '"a/b"', 'a."json"']))
