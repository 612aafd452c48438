"""What the layer makes of the effects that an operation declares."""

import random

import psycopg
import pytest
from psycopg import errors

from support import effects
from support.corpus import run, selection
from support.effects import add_size, effect, mark, replace_start
from support.sql import column, create, operate, rows, value


@pytest.fixture
def corpus(corpus):
    effects.install(corpus)
    return corpus


def columns_of(db, relation):
    return [described.name for described in db.execute(f"TABLE {relation} LIMIT 0").description]


def test_an_added_column_works_as_a_stored_one(corpus):
    add_size(corpus, "docs", "sized")
    replace_start(corpus, "sized", "edited")
    corpus.execute("CREATE TABLE stored AS TABLE edited")
    assert (
        rows(corpus, "SELECT FROM stored JOIN docs USING (id) WHERE size <> length(docs.text)")
        == []
    )
    for call, options in [
        (["filter"], {"drop_if": "{\"odd\": \"parity = 'ödd' AND text ~ 'w1'\"}"}),
        (["sample"], {"keep": 0.5, "group_by": "parity", "only_where": "size > 20"}),
        (["dedup"], {"similarity": 0.3, "prefer": "size"}),
    ]:
        summaries = [operate(corpus, *call, s, f"of_{s}", **options) for s in ("edited", "stored")]
        assert summaries[0][1:] == summaries[1][1:] and 0 < summaries[0].rows_out < 600
        assert rows(corpus, "SELECT * FROM curate.verify('of_edited')") == [(0, 0, 0, [])]
    corpus.execute("UPDATE sized_decisions SET n = -1 WHERE id <= 3")
    assert value(corpus, "SELECT changed FROM curate.verify('of_edited')") == 3


def test_an_added_column_keeps_its_place_when_the_source_changes(corpus):
    add_size(corpus, "docs", "sized")
    run(corpus, "dedup", "sized", "once")
    before = rows(corpus, "TABLE once ORDER BY id")
    corpus.execute("""ALTER TABLE docs ADD url text DEFAULT 'u';
                      ALTER TABLE docs RENAME topic TO kind;
                      SELECT curate.refresh('once'); ALTER TABLE docs RENAME url TO address;
                      SELECT curate.refresh('once', only_new => true)""")
    assert columns_of(corpus, "once") == ["id", "text", "kind", "size", "parity", "address"]
    assert rows(corpus, "TABLE once ORDER BY id") == [(*row, "u") for row in before]
    corpus.execute("ALTER TABLE docs ADD size integer")
    with pytest.raises(errors.DuplicateColumn, match=r'"size", which public\.docs has already'):
        corpus.execute("SELECT curate.refresh('once')")


def test_replaced_spans_count_in_characters_and_may_outgrow_the_type(db):
    effects.install(db)
    create(db, "docs", "id int, text varchar(5)", [(1, "ä他üéb"), (2, "ab"), (3, None)])
    replace_start(db, "docs", "once")
    replace_start(db, "once", "twice")
    assert selection(db, "once")[1] == {1: "ä «x» éb", 2: "ab", 3: None}
    assert selection(db, "twice")[1] == {1: "ä «x» x» éb", 2: "ab", 3: None}


def test_spans_of_another_column_never_meet_another_value(db):
    effects.install(db)
    create(
        db,
        "docs",
        "id int, text text, meta jsonb",
        [(n, "t", '{"a": "secret"}') for n in (1, 2, 3)],
    )
    columns = """'{"[7,13)"}'::int4range[] AS spans, '{x}'::text[] AS texts,
                 curate.text_hash(meta::text) AS hash"""
    replaces = [effect("replaces_spans", "spans", "texts", "hash", target="meta")]
    mark(db, "docs", "safe", replaces, columns, reads=["meta"], only_where="id < 3")
    db.execute("""UPDATE docs SET meta = '{"longer": "secret"}' WHERE id = 2""")
    assert column(db, "SELECT meta FROM safe ORDER BY id") == [{"a": "x"}, None, {"a": "secret"}]
    assert value(db, "SELECT changed FROM curate.verify('safe')") == 1


def test_every_effect_enters_the_digest(corpus):
    declared = [
        effect("removes_lines", "lines"),
        effect("masks_spans", "masks"),
        effect("repeats_rows", "copies"),
        effect("weighs_spans", "spans", "weights"),
        effect("adds_column", "label", target="label"),
    ]
    template = """'{{[{},9)}}'::int4multirange AS lines, '{{[0,{})}}'::int4multirange AS masks,
                  {} AS copies, '{{"[0,1)"}}'::int4range[] AS spans,
                  ARRAY[{}::float8] AS weights, {} AS label"""
    variants = [[2 + (n == changed) for n in range(5)] for changed in range(6)]
    digests = {mark(corpus, "docs", "out", declared, template.format(*v)) for v in variants}
    assert len(digests) == len(variants)


@pytest.mark.parametrize("seed", range(3))
def test_masks_and_weights_stay_on_their_words_through_edits(db, seed):
    """Each word is unique, and those in capitals are marked."""
    effects.install(db)
    rng = random.Random(seed)
    words = (f"{rng.choice('Wéé')}{n:03}" for n in range(1000))
    texts = [
        "\n".join(" ".join(next(words) for _ in range(3)) for _ in range(5)) for _ in range(40)
    ]
    create(db, "docs", "id int, text text", enumerate(texts))
    spans = """ARRAY(SELECT int4range(n, n + 4) FROM generate_series(0, length(text) - 1) n
                     WHERE substr(text, n + 1, 1) = 'W')"""
    lines = "int4multirange(int4range(1 + id % 5, 2 + id % 5 + id % 2)) AS lines"
    mark(
        db,
        "docs",
        "marked",
        [
            effect("removes_lines", "lines"),
            effect("masks_spans", "masks"),
            effect("weighs_spans", "spans", "weights"),
        ],
        f"""{lines}, (SELECT coalesce(range_agg(s), '{{}}') FROM unnest({spans}) s) AS masks,
            {spans} AS spans, array_fill(4::float8, ARRAY[cardinality({spans})]) AS weights""",
    )
    columns = """'{"[4,5)"}'::int4range[] AS spans, '{" <他> "}'::text[] AS texts"""
    mark(db, "marked", "replaced", [effect("replaces_spans", "spans", "texts")], columns)
    mark(db, "replaced", "cut", [effect("removes_lines", "lines")], lines.replace("5", "3"))

    for output in ("marked", "replaced", "cut"):
        kept = " ".join(column(db, f"SELECT text FROM {output}"))
        expected = sorted(word for word in kept.split() if word[0] == "W")
        for marks in (
            f"(SELECT id, unnest(masked_spans) AS span FROM curate.masks('{output}'))",
            f"(SELECT * FROM curate.loss_weights('{output}') WHERE weight = 4)",
        ):
            query = f"""SELECT substr(text, lower(span) + 1, upper(span) - lower(span))
                        FROM {marks} m JOIN {output} o ON o.id::text = m.id"""
            assert expected and sorted(column(db, query)) == expected


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ([effect("sorts_rows")], "no such kind"),
        ([effect("removes_lines", "absent")], "need the columns {absent}"),
        ([effect("removes_lines", "n")], "of the types {int4multirange}"),
        ([effect("repeats_rows", "n"), effect("repeats_rows", "n")], "does the same"),
        ([effect("removes_lines", "n"), effect("replaces_spans", "n", "n")], "does the same"),
        ([effect("adds_column", "n")], "one column and a target"),
        ([effect("replaces_spans", "n", "n", "n", target="id")], 'target "id"'),
        ([effect("adds_column", "n", target="topic")], '"topic", which public.docs has already'),
        ([effect("adds_column", "n", target="x" * 64)], "cannot be named"),
        ([], 'does not declare the effect "drops_rows"'),
    ],
)
def test_a_wrong_declaration_changes_nothing(corpus, declared, message):
    before = run(corpus, "dedup")[1]
    with pytest.raises(psycopg.ProgrammingError) as caught:
        mark(corpus, "docs", "chosen", declared, "1 AS n", kept="id > 1")
    assert message in str(caught.value)
    assert selection(corpus) == before


def test_a_union_is_a_tree(corpus):
    corpus.execute("CREATE TABLE others AS SELECT id + 1000 AS id, text, topic FROM docs")
    run(corpus, "dedup", "docs", "a")
    run(corpus, "sample", "a", "b")
    run(corpus, "dedup", "others", "c")
    corpus.execute("CREATE VIEW joined AS TABLE b UNION ALL TABLE c")
    run(corpus, "dedup", "joined", "d")
    steps = rows(corpus, "SELECT output::text, after FROM curate.chain('d') ORDER BY step")
    feeding = {output: {steps[n - 1][0] for n in after} for output, after in steps}
    assert feeding == {"a": set(), "b": {"a"}, "c": set(), "d": {"b", "c"}}
