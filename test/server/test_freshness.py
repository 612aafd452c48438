"""An output gives what its rules promise, or verify says that it does not."""

import json
import random

import psycopg
import pytest

from support.classifiers import create_classifier
from support.corpus import run, selection
from support.sql import column, create, fill, messages, operate, rows, value

CLEAN = [(0, 0, 0, [])]


def verify(db, output="chosen"):
    return rows(db, "SELECT * FROM curate.verify(%s)", output)


def stale(db, output="chosen"):
    return verify(db, output)[0][3]


def only_new(db, output="chosen"):
    with messages(db) as said:
        db.execute("SELECT curate.refresh(%s, only_new => true)", [output])
    return said


def test_rows_that_are_inserted_again(corpus):
    before = run(corpus, "dedup")[0]
    corpus.execute("INSERT INTO docs TABLE docs")
    assert value(corpus, "SELECT count(*) FROM chosen") == before[1]
    assert verify(corpus) == [(600, 0, 0, [])]
    for only in (True, False):
        with pytest.raises(psycopg.errors.UniqueViolation, match="2 rows with key 1\n"):
            corpus.execute("SELECT curate.refresh('chosen', %s)", [only])


@pytest.mark.parametrize("label", ["decontaminate", "greedy_lines", "passages"])
def test_a_changed_target(corpus, label):
    run(corpus, label)
    corpus.execute("UPDATE target SET text = text")
    assert verify(corpus) == CLEAN
    corpus.execute("INSERT INTO target SELECT text FROM docs WHERE id < 9")
    assert stale(corpus) == ["public.target"]
    only_new(corpus)
    assert verify(corpus) == CLEAN and selection(corpus) == run(corpus, label, output="new")[1]


def test_a_target_that_is_gone_leaves_the_output_as_good_as_it_was(corpus):
    run(corpus, "decontaminate")
    corpus.execute("DROP TABLE target")
    with messages(corpus) as said:
        assert verify(corpus) == CLEAN
    assert "cannot tell whether public.target has changed" in said[0]


def test_changed_weights(corpus):
    create(corpus, "shares", "name text, weight float8", [("art", 1), ("Law", 2)])
    operate(corpus, "sample", "docs", "chosen", keep=0.2, group_by="topic", weights="shares")
    corpus.execute("UPDATE shares SET weight = 3 - weight")
    assert stale(corpus) == ["public.shares"]


@pytest.mark.parametrize(
    ("condition", "change", "named"),
    [
        ("id IN (SELECT id FROM blocked)", "INSERT INTO blocked VALUES (2)", "blocked"),
        ("id < (SELECT count(*) FROM blocked)", "INSERT INTO blocked VALUES (2), (3)", "blocked"),
        ("id = (SELECT max(id) FROM docs)", "INSERT INTO docs VALUES (601)", "docs"),
    ],
)
def test_a_table_that_a_rule_names(corpus, condition, change, named):
    create(corpus, "blocked", "id bigint, note text", [(1, "")])
    options = {"drop_if": json.dumps({"blocked": condition})}
    operate(corpus, "filter", "docs", "chosen", **options)
    corpus.execute(change)
    assert stale(corpus) == [f"public.{named}"]
    only_new(corpus)
    operate(corpus, "filter", "docs", "expected", **options)
    assert verify(corpus) == CLEAN and selection(corpus) == selection(corpus, "expected")


def test_only_the_losses_that_were_read_count(corpus):
    corpus.execute("""SELECT curate.create_loss_table('docs', 'log');
                      INSERT INTO log (run, step, id, loss)
                      SELECT 'a', step, id, id * step % 7 FROM docs, generate_series(1, 2) step""")
    operate(corpus, "prune", "docs", "log", "chosen", quantile=0.5)
    corpus.execute("""INSERT INTO log (run, step, id, loss) VALUES ('b', 2, 1, 1), ('a', 3, 1, 1);
                      DELETE FROM log WHERE step = 1""")
    assert verify(corpus) == CLEAN
    corpus.execute("UPDATE log SET loss = 99 WHERE run = 'a' AND step = 2 AND id = 5")
    assert stale(corpus) == ["public.log"]


def test_only_new_scores_a_row_whose_loss_has_arrived(corpus):
    operate(corpus, "prune", "docs", "losses", "chosen", quantile=0.5, method="head")
    corpus.execute("INSERT INTO losses VALUES (10, 99)")
    assert only_new(corpus) == []
    assert value(corpus, "SELECT reason FROM chosen_decisions WHERE id = 10") == "over_capacity"
    assert verify(corpus) == CLEAN


@pytest.mark.parametrize("options", [{}, {"similarity": 0.8}])
def test_only_new_brings_back_a_copy_whose_original_is_gone(db, options):
    create(db, "docs", "id int, text text", [(n, f"text {n % 40} " * 9) for n in range(120)])
    operate(db, "dedup", "docs", "chosen", **options)
    db.execute("DELETE FROM docs WHERE id < 40")
    assert only_new(db) == []
    assert column(db, "SELECT id FROM chosen ORDER BY id") == list(range(40, 80))


@pytest.mark.parametrize("call", [["sample"], ["uce_filter", "target"]])
def test_only_new_keeps_to_a_fixed_budget(corpus, call):
    options = {"unit": "document", "method": "priced"} if call[1:] else {}
    operate(corpus, call[0], "docs", *call[1:], "chosen", keep_words=2000, **options)
    corpus.execute("INSERT INTO docs SELECT id + 1000, text, topic FROM docs")
    only_new(corpus)
    assert 1900 < value(corpus, "SELECT sum(curate.count_words(text)) FROM chosen") <= 2000


def test_only_new_never_cuts_new_scores_where_old_ones_were_cut(corpus):
    operate(corpus, "classify", "docs", "classifier", "rated", score_label="hq")
    operate(corpus, "keep_best", "rated", "chosen", by_column="label_score", keep=0.6)
    assert only_new(corpus) == []
    create_classifier(corpus, "classifier", ["lq", "hq"])
    assert sum("in full" in message for message in only_new(corpus)) == 2
    operate(corpus, "keep_best", "rated", "expected", by_column="label_score", keep=0.6)
    assert selection(corpus) == selection(corpus, "expected")


@pytest.mark.parametrize("seed", range(6))
def test_the_halves_of_a_split_never_share_a_row(corpus, seed):
    halves = {"validation": False, "training": True}
    grow = "INSERT INTO docs SELECT id + (SELECT max(id) FROM docs), text, topic FROM docs"
    for half, rest in halves.items():
        operate(corpus, "sample", "docs", half, keep=0.05, seed=seed, rest=rest)
        corpus.execute(grow)
    assert rows(corpus, "SELECT FROM validation JOIN training USING (id)") == []
    corpus.execute("SELECT curate.refresh(%s)", [list(halves)[seed % 2]])
    both = "SELECT id FROM validation UNION ALL SELECT id FROM training ORDER BY id"
    assert column(corpus, both) == column(corpus, "SELECT id FROM docs ORDER BY id")


@pytest.mark.parametrize(
    "setting",
    [
        "DateStyle = German",
        "TimeZone = 'Asia/Tokyo'",
        "quote_all_identifiers = on",
        "IntervalStyle = iso_8601",
        "extra_float_digits = -9",
        "standard_conforming_strings = off",
    ],
)
def test_no_setting_of_a_refreshing_session_changes_a_result(corpus, connect, setting):
    corpus.execute("""
        SET TimeZone = 'America/Lima';
        ALTER TABLE docs ADD at timestamptz, ADD day date, ADD span interval[];
        UPDATE docs SET at = timestamptz '2024-01-01' + id * interval '6 minutes';
        UPDATE docs SET day = at, span = ARRAY[at - '2024-01-01'];
        CREATE TABLE shares AS SELECT DISTINCT day::text AS name, 1 AS weight FROM docs""")
    rules = {"early": "at::date < '2024-01-02'", "odd": r"span::text ~ '\d7' OR text ~ '\\'"}
    operate(corpus, "filter", "docs", "late", drop_if=json.dumps(rules))
    operate(corpus, "dedup_lines", "late", "body")
    operate(corpus, "sample", "body", "chosen", keep=0.3, group_by="day", weights="shares")
    digests = "SELECT digest, rows_out > 0 FROM curate.refresh('chosen', %s)"
    expected = rows(corpus, digests, False)
    assert value(corpus, "SELECT count(*) FROM late_decisions WHERE 'early' = ANY (rules)") == 239

    other = connect()
    other.execute(f"SET {setting}")
    shown = value(other, f"SHOW {setting.split()[0]}")
    assert [verify(other, output) for output in ("late", "chosen")] == [CLEAN, CLEAN]
    assert rows(other, digests, True) == rows(other, digests, False) == expected
    assert expected[-1][1] and value(other, f"SHOW {setting.split()[0]}") == shown


def test_a_refresh_estimates_the_costs_of_new_rows(db):
    create(
        db, "docs", "id int, text text, tokens int", [(n, "a b " * n, 2 * n) for n in range(1, 9)]
    )
    operate(db, "sample", "docs", "chosen", keep=1, cost_column="tokens")
    fill(db, "docs", [(9, "a b " * 50, None)])
    (said,) = only_new(db)
    assert 'estimating "tokens"' in said
    assert value(db, "SELECT cost_in FROM chosen_decisions WHERE id = 9") == 100


@pytest.mark.parametrize("seed", range(4))
def test_any_history_gives_what_the_rules_promise_or_is_refused(db, seed):
    rng = random.Random(seed)
    sentences = [" ".join(f"w{rng.randrange(10**6)}" for _ in range(14)) for _ in range(25)]

    def text():
        return f"'{rng.choice(sentences)}'"

    def key():
        return rng.randrange(60)

    create(db, "docs", "id int, text text, optout boolean", [])
    db.execute(f"CREATE TABLE target AS SELECT {text()} AS text; CREATE TABLE blocked (id int)")
    fill(db, "docs", [(n, rng.choice(sentences), False) for n in range(30)])
    rules = {"optout": "optout", "blocked": "id IN (TABLE blocked)"}
    operate(db, "filter", "docs", "allowed", drop_if=json.dumps(rules))
    operate(db, "dedup", "allowed", "once")
    operate(db, "decontaminate", "once", "target", "chosen")
    promised = """SELECT DISTINCT text FROM docs WHERE NOT optout AND id NOT IN (TABLE blocked)
                  AND text NOT IN (TABLE target) ORDER BY 1"""
    changes = [
        lambda: f"INSERT INTO docs SELECT max(id) + 1, {text()}, false FROM docs",
        lambda: f"DELETE FROM docs WHERE id % 9 = {key() % 9}",
        lambda: f"UPDATE docs SET optout = NOT optout WHERE id % 7 = {key() % 7}",
        lambda: f"INSERT INTO blocked VALUES ({key()})",
        lambda: f"INSERT INTO target VALUES ({text()})",
        lambda: f"UPDATE docs SET text = {text()} WHERE id = {key()}",
    ]
    accepted = 0
    for _ in range(10):
        for change in rng.choices(changes, [4, 4, 4, 2, 2, 1], k=2):
            db.execute(change())
        if rng.random() < 0.8:
            db.execute("SELECT curate.refresh('chosen', %s)", [rng.random() < 0.8])
        if all(verify(db, output) == CLEAN for output in ("allowed", "once", "chosen")):
            assert column(db, "SELECT text FROM chosen ORDER BY 1") == column(db, promised)
            accepted += 1
    assert accepted > 2
