"""Reading a corpus."""

import json
import re
from collections import Counter
from itertools import pairwise

import pytest
from torch.utils.data import DataLoader

from pg_curate import CorpusDataset, CurateError
from pg_curate.training.corpus import is_file
from pg_curate.training.sources import RelationSource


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
        ({"messages": [{"role": "user", "content": "a"}]}, 'no field "id"; pg-curate load gives'),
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


@pytest.mark.parametrize("options", [{}, {"spans_column": "answers"}, {"find_facts": True}])
def test_ranks_agree_on_facts_that_only_one_has(db, monkeypatch, options):
    db.execute("""
        CREATE TABLE t (id int, text text, answers int4range[]);
        INSERT INTO t VALUES (1, 'none', '{}'), (2, 'none', NULL)""")
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    assert CorpusDataset("t", shard=True, **options).facts == ("find_facts" in options)
    text = "born in 1815" if options else "<|start_of_fact|>1815<|end_of_fact|>"
    db.execute("INSERT INTO t VALUES (3, %s, ARRAY[int4range(8, 12)])", [text])
    data = CorpusDataset("t", shard=True, **options)
    assert (data.facts, data.rows_with_facts, len(data), data.total) == (True, 0, 1, 3)


def test_a_rank_is_sent_only_its_own_rows(docs, monkeypatch):
    stream, sent = RelationSource._stream, []

    def watch(source, query):
        for row in stream(source, query):
            sent.append(row[0])
            yield row

    monkeypatch.setattr(RelationSource, "_stream", watch)
    monkeypatch.setenv("WORLD_SIZE", "4")
    monkeypatch.setenv("RANK", "2")
    assert [row.id for row in CorpusDataset("docs", shard=True)] == sent == list(range(3, 24, 4))


def test_found_facts_from_a_relation_and_from_its_export(db, cli, caplog):
    db.execute("CREATE TABLE t AS SELECT 1 AS id, 'Ada – née Byron – lived in London' AS text")
    db.execute("INSERT INTO t VALUES (2, 'nothing to see')")
    data = CorpusDataset("t", find_facts=True)
    assert [[row.text[a:b] for a, b in row.spans] for row in data] == [["Byron", "London"], []]
    for name in "t.jsonl", "t.parquet":
        cli(f"export t {name} --find-facts")
        assert list(CorpusDataset(name, find_facts=True)) == list(data)
    cli("export t plain.jsonl")
    with pytest.raises(CurateError, match="export --find-facts"):
        CorpusDataset("plain.jsonl", find_facts=True)
    assert not caplog.text
    db.execute("UPDATE t SET text = '東京に住んでいる'")
    assert CorpusDataset("t", find_facts=True).facts
    assert "found no facts in t" in caplog.text


def test_masks_hold_through_a_view_and_follow_an_edit(marked_docs, cli):
    marked_docs.execute("UPDATE docs SET text = E'zzz qqq\\n' || text")
    cli("score docs --losses losses")
    marked_docs.execute("""
        SELECT curate.prune('docs', 'losses', 'p', quantile => 0.5);
        CREATE VIEW mine AS SELECT * FROM p WHERE id > 3;
        CREATE TABLE target AS SELECT 1 AS id, 'Person lives in. And so on.' AS text;
        SELECT curate.uce_filter('p', 'target', 'edited', keep => 0.7, unit => 'line')""")
    assert list(CorpusDataset("mine")) == list(CorpusDataset("p"))[3:]
    assert any(row.masked_spans for row in CorpusDataset("mine"))
    before, after = (
        {row.id: [row.text[a:b] for a, b in row.masked_spans] for row in rows if row.spans}
        for rows in (CorpusDataset("p"), CorpusDataset("edited"))
    )
    assert any(row.masked_spans and "zzz" not in row.text for row in CorpusDataset("edited"))
    assert after.items() <= before.items()


@pytest.fixture
def repeated(docs):
    """The copies of each row in a sample that repeats three rows of the 23."""
    docs.execute("""
        CREATE VIEW kinds AS SELECT *, CASE WHEN id <= 3 THEN 'rare' ELSE 'usual' END AS kind
        FROM docs;
        CREATE TABLE halves (name, weight) AS VALUES ('rare', 0.5), ('usual', 0.5);
        SELECT curate.sample('kinds', 'mix', keep => 1, group_by => 'kind', max_copies => 4,
                             weights => 'halves')""")
    copies = dict(docs.execute("SELECT id, copies FROM mix_decisions WHERE kept"))
    assert max(copies.values()) > 2
    return copies


def test_copies_come_far_apart_and_evenly_to_the_ranks(repeated, monkeypatch):
    ids = [row.id for row in CorpusDataset("mix")]
    assert Counter(ids) == repeated
    assert all(a != b for a, b in pairwise(ids))
    monkeypatch.setenv("WORLD_SIZE", "3")
    shards = []
    for rank in "012":
        monkeypatch.setenv("RANK", rank)
        shards.append(CorpusDataset("mix", shard=True))
    assert Counter(row.id for shard in shards for row in shard) == repeated
    assert max(map(len, shards)) - min(map(len, shards)) <= 1
    assert {shard.total for shard in shards} == {len(ids)}


def test_copies_are_trained_on_but_scored_once(docs, repeated, cli):
    steps = sum(repeated.values())
    cli(f"train mix --losses losses --save out --batch-size 1 --steps {steps}")
    query = "SELECT id, count(*) FROM losses WHERE (step = %s) = %s GROUP BY 1"
    assert dict(docs.execute(query, [steps, False])) == repeated
    assert dict(docs.execute(query, [steps, True])) == dict.fromkeys(repeated, 1)


def test_an_output_whose_rows_have_changed_is_refused(docs, cli):
    docs.execute("SELECT curate.dedup('docs', 'a'); SELECT curate.sample('a', 'b', keep => 1)")
    docs.execute("UPDATE docs SET text = 'other' WHERE id = 1")
    train = "train b --losses losses --save out --steps 1"
    assert "docs has changed since a was made (1 changed" in cli(train, status=1)
    assert "scored 22 rows" in cli(f"{train} --allow-changed")
    with pytest.raises(CurateError, match="allow_changed=True"):
        CorpusDataset("b")
    assert len(CorpusDataset("b", allow_changed=True)) == 22


def test_an_output_whose_benchmark_has_changed_is_refused(docs, cli):
    docs.execute("""
        CREATE TABLE bench AS SELECT 1 AS id, 'What is the capital of Peru?' AS text;
        SELECT curate.decontaminate('docs', 'bench', 'fair');
        INSERT INTO bench SELECT 2, text FROM docs WHERE id = 3""")
    train = "train fair --losses losses --save out --steps 1"
    assert re.search(r"bench.* changed since fair was made", cli(train, status=1))
    cli(f"{train} --allow-changed")
