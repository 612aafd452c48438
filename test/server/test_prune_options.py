"""prune's measures, cuts and reference runs, the steps that it reads, and what it reports."""

import math
import random
from fractions import Fraction

import psycopg
import pytest

from support import reference
from support.sql import column, create, fill, messages, operate, rows, value

LOSS_COLUMNS = "losses (run, step, id, span, loss, tokens)"


@pytest.fixture
def docs(db):
    """Sixty rows, and their empty loss table."""
    content = [(key, f"é{key:03} " * 10, ["a", "ab", None][key % 3]) for key in range(60)]
    create(db, "docs", "id int PRIMARY KEY, text text, topic text", content)
    db.execute("SELECT curate.create_loss_table('docs', 'losses')")
    return db


def prune(db, **options):
    return operate(db, "prune", "docs", "losses", "chosen", **options)


def summary(db):
    return value(db, "SELECT summary FROM curate.chain('chosen')")


def decisions(db):
    return column(db, "SELECT d::text FROM chosen_decisions d ORDER BY id")


def score_rows(db, tokens, loss="id", step=1, where="true"):
    db.execute(f"""INSERT INTO losses (run, step, id, loss, tokens, text_hash)
                   SELECT 'r', {step}, id, {loss}, {tokens}, curate.text_hash(text)
                   FROM docs WHERE {where}""")


@pytest.mark.parametrize(
    ("tokens", "meaning"), [("1 + id * id", "per_token"), ("10 + id % 3", "sum")]
)
@pytest.mark.parametrize("limit", [{"quantile": 0.5}, {"capacity": 7, "group_by": "topic"}])
def test_auto_is_one_of_the_two_measures(docs, tokens, meaning, limit):
    for step in (1, 2):
        score_rows(docs, f"{tokens} + {step}", f"(id * {step} % 7 + 1) * ({tokens})", step)
    prune(docs, rank_by=meaning, last_steps=2, **limit)
    expected = decisions(docs)
    with messages(docs) as received:
        prune(docs, last_steps=2, **limit)
    assert decisions(docs) == expected
    assert summary(docs)["ranked_by"] == meaning
    assert [message.split(":")[0] for message in received] == ["NOTICE"] * (meaning == "per_token")


def test_auto_warns_where_it_cannot_divide(docs):
    score_rows(docs, "nullif(1 + id * id, 901)")
    with messages(docs) as received:
        assert prune(docs, quantile=0.5).threshold == 29
    assert received == ["WARNING: ranking summed losses of rows with very unequal lengths"]
    assert "tokens_in" not in summary(docs)


@pytest.mark.parametrize("by_span", [False, True])
def test_cuts_and_references_against_the_rule(docs, by_span):
    rng = random.Random(by_span)
    spans = [f"[{at},{at + 4})" for at in (0, 5, 10)] if by_span else [None]
    records = [(key, span) for key in range(60) for span in spans]
    ours = {record: (rng.randint(0, 80) / 8, rng.randint(4, 6)) for record in records[3:]}
    theirs = {record: rng.randint(0, 80) / 8 for record in rng.sample(records, 50)}
    fill(docs, LOSS_COLUMNS, [("r", 1, *record, *loss) for record, loss in ours.items()])
    fill(docs, LOSS_COLUMNS, [("base", 9, *record, loss, 1) for record, loss in theirs.items()])
    fill(docs, LOSS_COLUMNS, [("base", 1, *record, 99, 1) for record in theirs])

    for _ in range(12):
        low, high = sorted(Fraction(rng.randint(0, 10), 10) for _ in range(2))
        rank_by, relative = rng.choice(["sum", "per_token"]), rng.random() < 0.6
        options = {"reference_run": "base"} if relative else {"run": "r"}
        options |= {"quantile": float(high)} if high < 1 else {}
        prune(docs, low_quantile=float(low), method="head", rank_by=rank_by, step=5, **options)

        ranked = {}
        for record, (loss, tokens) in ours.items():
            divisor = tokens if rank_by == "per_token" else 1
            if record in theirs or not relative:
                ranked[record] = loss / divisor - (theirs[record] / divisor if relative else 0)
        floor, ceiling = (reference.threshold(ranked.values(), share) for share in (low, high))
        reasons = {
            record: "well_learned"
            if loss < floor
            else "over_capacity"
            if loss > ceiling
            else "kept"
            for record, loss in ranked.items()
        }
        query = (
            "SELECT id::int, span::text, loss, kept, reason FROM curate.fact_decisions('chosen')"
        )
        assert {(key, span): tuple(rest) for key, span, *rest in rows(docs, query)} == {
            record: (ranked[record], reason == "kept", reason) for record, reason in reasons.items()
        }

        kept = [record for record, reason in reasons.items() if reason == "kept"]
        figures = summary(docs)
        assert figures["tokens_in"] == sum(ours[record][1] for record in ranked)
        assert figures["tokens_out"] == sum(ours[record][1] for record in kept)
        assert figures.get("spans_in") == (len(ranked) if by_span else None)
        assert figures.get("spans_out") == (len(kept) if by_span else None)


def test_both_cuts_of_differences_beyond_work_mem(db):
    db.execute("""
        CREATE TABLE docs AS SELECT id, '' AS text FROM generate_series(0, 20000) id;
        CREATE TABLE losses AS SELECT 'r' AS run, id, id * 7919 % 20001 AS loss FROM docs
                     UNION ALL SELECT 'base', id, 10000 FROM docs;
        SET work_mem = '64kB'""")
    prune(db, reference_run="base", method="head", low_quantile=0.1, quantile=0.7)
    query = "SELECT min(score), max(score) FROM chosen_decisions WHERE kept"
    assert rows(db, query) == [(-8000, 4000)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"low_quantile": 0.6, "quantile": 0.5}, "low_quantile must be"),
        ({"low_quantile": -0.1}, "low_quantile must be"),
        ({"low_quantile": "NaN", "capacity": 3}, "low_quantile must be"),
        ({"quantile": 1, "reference_run": "r"}, 'needs the method "head"'),
        ({"quantile": 1, "reference_run": "x", "method": "head"}, 'no losses of run "x"'),
        ({"quantile": 1, "reference_run": "r", "method": "head"}, "no losses"),
        ({"quantile": 1, "reference_run": "r", "run": "r", "method": "head"}, "another run"),
        ({"quantile": 1, "first_step": 2}, "no losses from step 2"),
        ({"quantile": 1, "first_step": 2, "step": 1}, "no losses from step 2 up to step 1"),
    ],
)
def test_bad_options(docs, options, message):
    score_rows(docs, 1)
    with pytest.raises(psycopg.errors.InvalidParameterValue, match=message):
        prune(docs, **options)


def poison(db, step):
    """Make prune fail if a step reaches its driver."""
    db.execute("ALTER TABLE losses DROP CONSTRAINT loss_is_finite_and_not_negative")
    score_rows(db, 1, "'NaN'", step)


def test_earlier_steps_are_not_read_where_the_latest_score_every_row(docs):
    poison(docs, 1)
    for step in (2, 3):
        score_rows(docs, 1, f"id * {step}", step)
    assert prune(docs, quantile=1).threshold == 59 * 3
    assert prune(docs, quantile=1, last_steps=2).threshold == 59 * 2.5
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="NaN"):
        prune(docs, quantile=1, last_steps=3)


@pytest.mark.parametrize("gap", ["DELETE FROM losses", "UPDATE losses SET text_hash = %s"])
def test_a_row_that_the_latest_step_lacks_has_its_earlier_loss(docs, gap):
    for step in (1, 2):
        score_rows(docs, 1, step, step)
    docs.execute(gap.replace("%s", "curate.text_hash('other')") + " WHERE step = 2 AND id = 7")
    prune(docs, quantile=1)
    assert rows(docs, "SELECT id, score FROM chosen_decisions WHERE loss_step = 1") == [(7, 1)]


def test_first_step_leaves_out_earlier_steps(docs):
    poison(docs, 1)
    score_rows(docs, 1, step=2, where="id < 11")
    assert prune(docs, quantile=0.5, first_step=2).threshold == 5
    assert value(docs, "SELECT count(*) FROM chosen_decisions WHERE reason = 'unscored'") == 49


@pytest.mark.parametrize(
    ("first", "last", "warns"),
    [(0, 59, False), (0, 500, False), (0, 9, False), (50, 109, True), (5, 64, False)],
)
def test_warns_of_the_losses_of_another_corpus(docs, first, last, warns):
    fill(docs, LOSS_COLUMNS, [("r", 1, key, None, 1, 1) for key in range(first, last + 1)])
    with messages(docs) as received:
        prune(docs, quantile=0.5)
    warning = "WARNING: 50 of 60 rows have no loss, and 50 of 60 losses fit no row"
    assert received == [warning] * warns


def test_only_new_judges_by_the_stored_cuts(docs):
    score_rows(docs, "1 + id * id", "id * (1 + id * id)")
    prune(docs, low_quantile=0.25, quantile=0.75, method="head", group_by="topic")
    before = decisions(docs)
    # The cuts per token are 12 and 42 for 'a', and 14 and 44 for NULL. 'aa' has none yet.
    new = [("a", 11), ("a", 12), ("a", 43), (None, 13), (None, 44), ("aa", 70), ("aa", 80)]
    for key, (topic, loss) in enumerate(new, 100):
        docs.execute("INSERT INTO docs VALUES (%s, 'new', %s)", [key, topic])
        score_rows(docs, 2, 2 * loss, 2, f"id = {key}")
    docs.execute("DELETE FROM docs WHERE id = 59")
    docs.execute("SELECT curate.refresh('chosen', only_new => true)")
    assert decisions(docs)[:59] == before[:59]
    assert column(docs, "SELECT id FROM chosen WHERE id >= 100 ORDER BY id") == [101, 104, 105]

    # The cuts of a group that had no new rows, and of a new group, last until the next refresh.
    docs.execute("INSERT INTO docs VALUES (200, 'new', 'aa'), (201, 'new', 'ab')")
    score_rows(docs, 1, 75, 3, "id >= 200")
    docs.execute("SELECT curate.refresh('chosen', only_new => true)")
    query = "SELECT threshold FROM chosen_decisions WHERE id >= 200 ORDER BY id"
    assert column(docs, query) == [70, 43]
    query = "SELECT sum(tokens), sum(tokens) FILTER (WHERE kept) FROM chosen_decisions"
    assert [(summary(docs)["tokens_in"], summary(docs)["tokens_out"])] == rows(docs, query)


def test_only_new_counts_the_spans_of_old_and_new_rows(docs):
    fill(docs, LOSS_COLUMNS, [("r", 1, key, "[0,4)", key, 2) for key in range(11)])
    prune(docs, quantile=0.5, method="head")
    docs.execute("INSERT INTO docs VALUES (100, 'abcd'); DELETE FROM docs WHERE id = 0")
    fill(docs, LOSS_COLUMNS, [("r", 2, 100, "[0,1)", 5, 3), ("r", 2, 100, "[2,3)", 6, 4)])
    docs.execute("SELECT curate.refresh('chosen', only_new => true)")
    expected = {"threshold": 5, "spans_in": 12, "spans_out": 6, "tokens_in": 27, "tokens_out": 13}
    assert summary(docs).items() >= expected.items()


def test_only_new_runs_in_full_once_the_losses_have_spans(docs):
    score_rows(docs, 1)
    assert prune(docs, quantile=0.5, method="head").rows_out == 30
    fill(docs, LOSS_COLUMNS, [("r", 2, 1, "[0,4)", 1, 2)])
    query = "SELECT rows_out FROM curate.refresh('chosen', only_new => true)"
    assert value(docs, query) == 60


def test_fact_decisions_has_the_words_of_each_span(docs):
    spans = ["[0,4)", "[2,7)", "[45,99)", "[70,80)"]
    fill(docs, LOSS_COLUMNS, [("r", 1, key, span, 1, None) for key in (7, 8) for span in spans])
    prune(docs, quantile=1)
    docs.execute("DROP TABLE losses CASCADE; UPDATE docs SET text = 'edited' WHERE id = 8")
    query = "SELECT fact FROM curate.fact_decisions('chosen') ORDER BY id, span"
    assert column(docs, query) == ["é007", "07 é0", "é007 ", "", *[None] * 4]


def test_fact_decisions_needs_an_output_of_prune(docs):
    operate(docs, "dedup", "docs", "chosen")
    for relation in ("docs", "chosen"):
        with pytest.raises(psycopg.errors.WrongObjectType, match="not an output of prune"):
            docs.execute("SELECT curate.fact_decisions(%s)", [relation])


def test_runs_counts_the_copies_of_a_fact_once(docs):
    docs.execute("""
        INSERT INTO losses (run, step, id, span, loss, tokens, text_hash)
        SELECT run, step, id, span::int4range, loss, tokens, curate.text_hash(text)
        FROM (VALUES ('spans', 1, 1, '[0,1)', 0, 1, 'early'),
                     ('spans', 2, 1, '[0,1)', 1, 2, 'same'), ('spans', 2, 2, '[0,1)', 3, 2, 'same'),
                     ('spans', 2, 2, '[2,3)', 5000, 3, 'same'), ('spans', 2, 3, NULL, 0, 9, 'row'),
                     ('rows', 7, 1, NULL, 0, 4, NULL), ('rows', 7, 1, NULL, 0, 4, NULL),
                     ('rows', 7, 2, NULL, 2, 4, NULL))
             AS v (run, step, id, span, loss, tokens, text)""")
    assert rows(docs, "SELECT * FROM curate.runs('losses')") == [
        ("rows", 7, 2, pytest.approx(1 + math.exp(-2)), 1, 8, None, 7),
        ("spans", 2, 2, pytest.approx(math.exp(-1)), 2500.5, 5, None, 2),
    ]
    docs.execute("CREATE TABLE bare (id, loss) AS VALUES (1, 0), (2, 0), (3, NULL)")
    assert rows(docs, "SELECT * FROM curate.runs('bare')") == [(None, None, 2, 2, 0, *[None] * 3)]


def test_a_threshold_that_shows_room_is_warned_of(db):
    db.execute("""
        CREATE TABLE known AS
        SELECT n AS id, n::text AS text, n / 100.0 AS loss FROM generate_series(1, 101) n""")

    def warnings(**options):
        with messages(db) as said:
            operate(db, "prune", "known", "known", "cut", **options)
        return said

    assert warnings(quantile=0.05) == [
        "WARNING: the model has room for more facts than pruning keeps"
    ]
    assert not warnings(quantile=0.35)
    db.execute("DELETE FROM known WHERE loss > 0.05")
    assert not warnings(quantile=1)


def test_a_second_prune_has_draws_of_its_own(db):
    """Half of the rows get the chance 1/2 at each step, so a quarter of those pass both."""
    create(db, "docs", "id int PRIMARY KEY, text text", [(key, "w") for key in range(4000)])
    db.execute("SELECT curate.create_loss_table('docs', 'losses')")
    score_rows(db, 1, loss="1 + id % 2")
    prune(db, quantile=1)
    operate(db, "prune", "chosen", "losses", "again", quantile=1)
    assert value(db, "SELECT count(*) FROM again WHERE id % 2 = 0") == pytest.approx(500, abs=70)
