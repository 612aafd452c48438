"""refresh(only_new => true)."""

import re

import pytest

from support.corpus import OPERATIONS, documents, run, selection
from support.sql import column, fill, messages, operate, rows, use_workers, value

NEW = [(key + 1000, text and f"{text} w{key}", topic) for key, text, topic in documents(150)]


def refresh(db, output="chosen"):
    """Refresh by the new rows, and return the outputs that ran in full all the same."""
    with messages(db) as said:
        db.execute("SELECT curate.refresh(%s, only_new => true)", [output])
    return re.findall(r"refreshing public\.(\w+) in full, because", " ".join(said))


def decisions(db, output="chosen"):
    return dict(rows(db, f"SELECT id, d::text FROM {output}_decisions d"))


def make_chain(db):
    operate(db, "dedup", "docs", "once")
    operate(db, "decontaminate", "once", "target", "clean", ngram=4, min_words=3)
    operate(db, "sample", "clean", "drawn", keep=0.5, group_by="topic")


@pytest.mark.parametrize("label", OPERATIONS)
def test_old_decisions_stay_and_new_rows_get_theirs(corpus, label):
    run(corpus, label)
    before = decisions(corpus)
    orphans = column(
        corpus,
        "SELECT id FROM chosen_decisions d WHERE (to_jsonb(d) ->> 'duplicate_of')::int %% 7 = %s",
        0,
    )
    fill(corpus, "docs", NEW)
    corpus.execute("DELETE FROM docs WHERE id % 7 = 0")
    with corpus.transaction(force_rollback=True):
        use_workers(corpus, 2)
        refresh(corpus)
        with_workers = selection(corpus)
    corpus.execute("SET max_parallel_workers_per_gather = 0")
    in_full = refresh(corpus)

    assert selection(corpus) == with_workers
    assert rows(corpus, "SELECT * FROM curate.verify('chosen')") == [(0, 0, 0, [])]
    counted = rows(corpus, "SELECT count(*), count(*) FILTER (WHERE kept) FROM chosen_decisions")
    summary = value(corpus, "SELECT summary FROM curate.chain('chosen')")
    assert counted == [(summary["rows_in"], summary["rows_out"])]
    if in_full:
        assert selection(corpus) == run(corpus, label, output="expected")[1]
    else:
        after = decisions(corpus)
        assert {key: after[key] for key in after if key < 1000 and key not in orphans} == {
            key: before[key] for key in before if key % 7 and key not in orphans
        }


@pytest.mark.parametrize(
    ("label", "in_full"), [("greedy_lines", True), ("one_shot", True), ("sample", False)]
)
def test_which_methods_run_in_full(corpus, label, in_full):
    run(corpus, label)
    assert bool(refresh(corpus)) == in_full


@pytest.mark.parametrize("key", ["bigint", "text", "uuid"])
def test_a_chain_equals_a_full_run_where_nothing_is_fitted(corpus, key):
    as_key = {"uuid": "lpad(id::text, 32, '0')::uuid", "text": "lpad(id::text, 5, '0')"}
    fill(corpus, "docs", NEW + [(key + 2000, text, topic) for key, text, topic in documents(90)])
    corpus.execute(f"""
        CREATE TABLE waiting AS
        SELECT id > 600 AS late, {as_key.get(key, "id")} AS id, text FROM docs;
        CREATE TABLE pages AS SELECT id, text FROM waiting WHERE NOT late;
        -- Many listings, as a large corpus would have.
        CREATE OR REPLACE FUNCTION curate_internal.rows_per_listing() RETURNS integer RETURN 50""")
    operate(corpus, "dedup", "pages", "once")
    corpus.execute("CREATE VIEW mine AS SELECT * FROM once WHERE length(text) > 9")
    operate(corpus, "decontaminate", "mine", "target", "clean", ngram=4, min_words=3)
    operate(corpus, "dedup", "clean", "last")
    corpus.execute("INSERT INTO pages SELECT id, text FROM waiting WHERE late")
    by_new_rows = column(corpus, "SELECT digest FROM curate.refresh('last', only_new => true)")
    assert by_new_rows == column(corpus, "SELECT digest FROM curate.refresh('last')")


def test_no_old_text_is_read(corpus):
    corpus.execute("""
        ALTER TABLE docs RENAME TO stored;
        CREATE TABLE forbidden (below bigint);
        CREATE FUNCTION guard(id bigint, text text) RETURNS text LANGUAGE plpgsql STABLE AS $$ BEGIN
            ASSERT NOT EXISTS (SELECT FROM public.forbidden WHERE id < below), 'old text was read';
            RETURN text;
        END $$;
        CREATE VIEW docs AS SELECT id, guard(id, text) AS text, topic FROM stored""")
    make_chain(corpus)
    fill(corpus, "stored", NEW)
    corpus.execute("INSERT INTO forbidden VALUES (1000)")
    assert refresh(corpus, "drawn") == []
    assert value(corpus, "SELECT count(*) FROM drawn_decisions WHERE kept AND id > 1000") > 0
    with pytest.raises(Exception, match="old text was read"):
        corpus.execute("SELECT curate.refresh('drawn')")


def test_a_changed_target_runs_its_step_in_full(corpus):
    make_chain(corpus)
    corpus.execute("DELETE FROM target WHERE text > 'w1'")
    before = decisions(corpus, "drawn")
    assert refresh(corpus, "drawn") == ["clean"]
    after = decisions(corpus, "drawn")
    assert len(after) > len(before) and all(after[key] == before[key] for key in before)
    assert refresh(corpus, "drawn") == []


@pytest.mark.parametrize("cause", ["refresh", "replace"])
def test_texts_that_an_earlier_step_now_edits_otherwise_are_judged_again(corpus, cause):
    run(corpus, "greedy_lines", output="lines")
    operate(corpus, "sample", "lines", "chosen", keep=1)
    before = selection(corpus)[1]
    if cause == "replace":
        operate(corpus, "uce_filter", "docs", "target", "lines", keep=0.6, unit="line")
    else:
        corpus.execute("DELETE FROM docs WHERE id % 2 = 0 AND length(text) > 60")
    assert refresh(corpus) == ["lines"]
    after = selection(corpus)[1]
    assert any(after[key] != before[key] for key in after.keys() & before.keys())
    assert after == selection(corpus, "lines")[1]


def test_a_sample_draws_new_rows_at_its_rate(corpus):
    operate(corpus, "sample", "docs", "chosen", keep=0.3, group_by="topic")
    corpus.execute("""INSERT INTO docs SELECT id, 'w1 w2', (ARRAY['art', 'unseen'])[id % 2 + 1]
                      FROM generate_series(1001, 5000) id""")
    refresh(corpus)
    shares = """SELECT avg(kept::int) FROM chosen_decisions JOIN docs USING (id)
                WHERE id > 1000 GROUP BY topic ORDER BY topic"""
    cut = """SELECT min(score) FROM chosen_decisions JOIN docs USING (id)
             WHERE id < 1000 AND topic = 'art' AND NOT kept"""
    assert list(map(float, column(corpus, shares))) == pytest.approx(
        [value(corpus, cut), 0.3], abs=0.03
    )


@pytest.mark.parametrize("keys", ["(1001), (1001)", "(NULL)"])
def test_new_rows_with_a_bad_key(corpus, keys):
    run(corpus, "dedup")
    corpus.execute(f"INSERT INTO docs (id) VALUES {keys}")
    with pytest.raises(Exception, match=r"corpus has (2 rows with key 1001|a NULL key)"):
        refresh(corpus)


def test_a_step_that_had_no_rows_is_fitted_now(corpus):
    corpus.execute("CREATE TABLE pages (LIKE docs)")
    run(corpus, "sample", "pages")
    corpus.execute("INSERT INTO pages TABLE docs")
    assert refresh(corpus) == ["chosen"]
    assert selection(corpus) == run(corpus, "sample", output="expected")[1]
