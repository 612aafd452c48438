"""only_where."""

import psycopg
import pytest

from support.corpus import OPERATIONS, documents, run, selection, statement
from support.sql import column, fill, messages, operate, rows, use_workers, value

SCOPE = "topic <> 'art'"


def scoped(label, condition=SCOPE, corpus="docs", output="chosen"):
    return f"{statement(label, corpus, output)[:-1]}, only_where => $${condition}$$)"


def judged(db, output):
    """The decisions of the rows within the scope, and their texts."""
    query = f"""SELECT id, to_jsonb(d) - 'inputs_hash', o.text FROM {output}_decisions d
                LEFT JOIN {output} o USING (id) WHERE reason <> 'out_of_scope' ORDER BY id"""
    return rows(db, query)


@pytest.mark.parametrize("label", OPERATIONS)
def test_other_rows_pass_unchanged_and_count_for_nothing(corpus, label):
    corpus.execute(f"CREATE TABLE part AS SELECT * FROM docs WHERE {SCOPE}")
    run(corpus, label, "part", "expected")
    use_workers(corpus, 2)
    corpus.execute(scoped(label))
    assert judged(corpus, "chosen") == judged(corpus, "expected")
    passed = """SELECT id, text, topic FROM chosen JOIN chosen_decisions d USING (id)
                WHERE d.reason = 'out_of_scope' ORDER BY id"""
    assert rows(corpus, passed) == rows(corpus, "TABLE docs EXCEPT TABLE part ORDER BY id")


@pytest.mark.parametrize("condition", [SCOPE, "length(text) > 40"])
def test_only_new_follows_rows_into_and_out_of_the_scope(corpus, condition):
    operate(corpus, "dedup", "docs", "once")
    rule = '{"all": "true"}'
    operate(corpus, "filter", "once", "chosen", drop_if=rule, only_where=condition)
    fill(
        corpus, "docs", [(key + 1000, f"{text} {key}", topic) for key, text, topic in documents(90)]
    )
    corpus.execute(
        "UPDATE docs SET topic = CASE topic WHEN 'art' THEN 'Law' ELSE 'art' END WHERE id < 30"
    )
    changed = value(corpus, "SELECT changed FROM curate.verify('chosen')")
    assert (changed > 0) == (condition == SCOPE)
    with messages(corpus) as said:
        corpus.execute("SELECT curate.refresh('chosen', only_new => true)")
    assert not any("in full" in message for message in said)
    outside = f"SELECT id FROM once WHERE ({condition}) IS NOT TRUE ORDER BY id"
    assert column(corpus, "SELECT id FROM chosen ORDER BY id") == column(corpus, outside)
    assert rows(corpus, "SELECT * FROM curate.verify('chosen')") == [(0, 0, 0, [])]


def test_a_row_out_of_scope_is_no_original(corpus):
    operate(corpus, "dedup", "docs", "chosen", only_where="id > 300")
    corpus.execute("INSERT INTO docs VALUES (-1, 'new', ''); SELECT curate.refresh('chosen', true)")
    corpus.execute(
        "INSERT INTO docs VALUES (999, 'new', ''); SELECT curate.refresh('chosen', true)"
    )
    assert column(corpus, "SELECT id FROM chosen WHERE text = 'new' ORDER BY id") == [-1, 999]


def test_says_for_how_many_rows_it_was_null(corpus):
    nulls = value(corpus, "SELECT count(*) FROM docs WHERE topic IS NULL")
    with messages(corpus) as said:
        corpus.execute(scoped("dedup"))
    assert said == [f'NOTICE: rule "only_where" was NULL for {nulls} rows']


def test_it_is_stored_as_a_rule_is(corpus):
    corpus.execute("CREATE TABLE spared AS SELECT 'art' AS name")
    corpus.execute(scoped("filter", "topic NOT IN (TABLE spared)"))
    before = selection(corpus)
    corpus.execute("ALTER TABLE spared RENAME TO kinds; SELECT curate.refresh('chosen')")
    assert selection(corpus) == before
    corpus.execute("INSERT INTO kinds VALUES ('Law')")
    assert value(corpus, "SELECT stale_inputs FROM curate.verify('chosen')") == ["public.kinds"]
    corpus.execute("DROP TABLE kinds CASCADE")
    with pytest.raises(psycopg.errors.UndefinedTable, match=r"rules of .*chosen are gone"):
        corpus.execute("SELECT curate.refresh('chosen')")

    parts = "SELECT relname FROM pg_class WHERE relname ~ '^chosen' AND relkind = 'v' ORDER BY 1"
    corpus.execute(scoped("filter"))
    assert column(corpus, parts) == ["chosen", "chosen_rules", "chosen_scope"]
    corpus.execute(statement("filter"))
    assert column(corpus, parts) == ["chosen", "chosen_rules"]
    corpus.execute(f"{scoped('dedup')}; SELECT curate.drop_selection('chosen')")
    assert column(corpus, parts) == []


@pytest.mark.parametrize(
    "condition", ["", "topic", "absent = 1", "true) OR (true", "count(*) > 1", "text ~ '('"]
)
def test_a_bad_condition_is_named_and_changes_nothing(corpus, condition):
    before = run(corpus, "dedup")[1]
    with pytest.raises(psycopg.Error, match='rule "only_where"'):
        corpus.execute(scoped("sample", condition))
    assert selection(corpus) == before


def test_a_split_refuses_it(corpus):
    with pytest.raises(
        psycopg.errors.InvalidParameterValue, match="only_where cannot go with rest"
    ):
        operate(corpus, "sample", "docs", "chosen", keep=0.5, rest=True, only_where=SCOPE)


def test_no_row_within_it(corpus):
    with messages(corpus) as said:
        assert corpus.execute(scoped("passages", "id > 600")).fetchone()[1:3] == (600, 600)
    assert said == ["WARNING: only_where holds for no row, so uce_filter does nothing"]
    fill(corpus, "docs", [(key + 1000, text, topic) for key, text, topic in documents(90)])
    kept = value(corpus, "SELECT rows_out FROM curate.refresh('chosen', only_new => true)")
    assert 600 < kept < 690
