"""sample and keep_best against their definitions."""

import random
from fractions import Fraction

import pytest

from support import reference
from support.corpus import TOPICS, documents
from support.sql import column, create, fill, messages, operate, rows, value


@pytest.mark.parametrize("grouping", ["none", "groups", "weights"])
def test_sample_fills_its_budget(corpus, grouping):
    rng = random.Random(grouping)
    sizes = {key: len(reference.words(text)) for key, text, _ in documents()}
    for seed in range(8):
        keep = Fraction(rng.randint(1, 99), 100)
        options = {"keep": float(keep), "seed": seed}
        groups = {topic: [key for key, _, own in documents() if own == topic] for topic in TOPICS}
        if grouping == "none":
            groups = {None: list(sizes)}
        else:
            options["group_by"] = "topic"
        budgets = {name: keep * sum(map(sizes.get, keys)) for name, keys in groups.items()}
        if grouping == "weights":
            weights = {name: rng.randint(1, 9) for name in groups}
            create(corpus, "weights", "name text, weight float8", weights.items())
            options["weights"] = "weights"
            whole = sum(budgets.values()) / sum(weights.values())
            budgets = {name: whole * weight for name, weight in weights.items()}

        summary = operate(corpus, "sample", "docs", "chosen", **options)
        kept = set(column(corpus, "SELECT id FROM chosen"))
        assert summary.words_out == sum(map(sizes.get, kept))
        for name, keys in groups.items():
            spare = budgets[name] - sum(sizes[key] for key in keys if key in kept)
            left = [sizes[key] for key in keys if key not in kept and sizes[key]]
            assert spare >= 0
            assert not left or spare < max(left) + 1  # A divided budget is rounded down.


def test_sample_favours_neither_short_nor_early_documents(db):
    db.execute("""CREATE TABLE docs AS SELECT id, repeat('w ', 1 + id % 2 * 30) AS text
                  FROM generate_series(0, 7999) id""")
    operate(db, "sample", "docs", "chosen", keep=0.25)
    shares = column(
        db, "SELECT avg(kept::int)::float8 FROM chosen_decisions GROUP BY id % 2, id / 4000"
    )
    assert shares == pytest.approx([0.25] * 4, abs=0.04)


def make_mix(db, **options):
    """A corpus that is a tenth science, and a sample of it that is half science."""
    db.execute("""CREATE TABLE docs AS SELECT id, 'w' AS text, (id % 10 = 0)::int AS science
                  FROM generate_series(1, 10000) id;
                  CREATE TABLE shares (name, weight) AS VALUES ('0', 1), ('1', 1)""")
    operate(db, "sample", "docs", "mix", keep=0.15, group_by="science", weights="shares", **options)


def science(db, relation):
    return value(db, f"SELECT avg(science)::float8 FROM {relation}")


@pytest.mark.parametrize("between", ["VIEW", "TABLE"])
def test_a_split_of_a_mixture_has_its_proportions(db, between):
    make_mix(db)
    db.execute(f"CREATE {between} mixed AS TABLE mix")
    operate(db, "sample", "mixed", "test", keep=0.2)
    operate(db, "sample", "mixed", "train", keep=0.2, rest=True)
    assert science(db, "test") == pytest.approx(0.5, abs=0.08)
    assert science(db, "train") == pytest.approx(0.5, abs=0.02)
    assert column(db, "SELECT id FROM test UNION ALL SELECT id FROM train ORDER BY 1") == column(
        db, "SELECT id FROM mix ORDER BY 1"
    )


def test_each_sample_of_a_chain_has_draws_of_its_own(db):
    """Even where the earlier ones dropped too little to show it."""
    create(db, "s0", "id int, text text", [(n, "w") for n in range(50)])
    for n in range(3):
        operate(db, "sample", f"s{n}", f"s{n + 1}", keep=1)
    db.execute("INSERT INTO s0 VALUES (50, 'w')")
    db.execute("SELECT curate.refresh('s3', only_new => true)")
    query = " UNION ".join(f"SELECT score FROM s{n}_decisions" for n in (1, 2, 3)) + " ORDER BY 1"
    draws = column(db, query)
    assert len(draws) == 3 * 51
    db.execute("SELECT curate.refresh('s3')")
    assert column(db, query) == draws


def test_an_earlier_sample_of_another_seed_changes_no_draw(db):
    make_mix(db, seed=1)
    operate(db, "sample", "mix", "second", keep=0.2)
    operate(db, "sample", "docs", "first", keep=0.2)
    query = "SELECT FROM second_decisions JOIN first_decisions USING (id, score)"
    assert len(rows(db, query)) == 1500


def test_keep_best_breaks_ties_anew_at_each_step(db):
    db.execute("""CREATE TABLE docs AS SELECT id, 'w' AS text, 0 AS tied,
                                              (id % 10 = 0)::int AS science
                  FROM generate_series(1, 10000) id""")
    operate(db, "keep_best", "docs", "mix", by_column="science", keep=0.2)
    operate(db, "keep_best", "mix", "best", by_column="tied", keep=0.2)
    assert science(db, "best") == pytest.approx(0.5, abs=0.08)


def test_sample_names_a_group_with_too_few_words(corpus):
    create(corpus, "weights", "name text, weight float8", [("art", 8), ("Law", 1), ("absent", 1)])
    with messages(corpus) as received:
        operate(corpus, "sample", "docs", "chosen", keep=0.5, group_by="topic", weights="weights")
    said = " ".join(received)
    assert "'art'" in said and "'absent'" in said and "Law" not in said


def test_sample_passes_over_rows_that_do_not_fit(db):
    rng = random.Random(1)
    sizes = {n: int(rng.paretovariate(0.8)) % 3000 for n in range(1500)}
    create(
        db, "docs", "id int, text text, g int", [(n, "w " * s, n % 30) for n, s in sizes.items()]
    )
    with messages(db) as received:
        operate(db, "sample", "docs", "chosen", keep=0.3, group_by="g")
    drawn = rows(db, "SELECT id, kept FROM chosen_decisions ORDER BY score")
    skips = short = 0
    for group in range(30):
        room = budget = sum(size for n, size in sizes.items() if n % 30 == group) * 3 // 10
        is_full = False
        for key, kept in (row for row in drawn if row[0] % 30 == group):
            assert kept == (not is_full and sizes[key] <= room)
            room -= kept * sizes[key]
            is_full |= not kept and room <= budget / 100
            skips += not kept and not is_full
        short += room > budget / 100
    assert skips > 30 and short > 0
    assert [message.count(" gets ") for message in received] == [min(short, 10)]

    operate(db, "sample", "docs", "others", keep=0.3, group_by="g", rest=True)
    assert sorted(column(db, "SELECT id FROM chosen UNION ALL SELECT id FROM others")) == [*sizes]


def test_sample_names_a_group_whose_rows_are_too_long(db):
    content = [(0, "w " * 90, "books"), *((n, "w", "web") for n in range(1, 99))]
    create(db, "docs", "id int, text text, source text", content)
    create(db, "weights", "name text, weight int", [("books", 1), ("web", 1)])
    with messages(db) as received:
        operate(db, "sample", "docs", "o", keep_words=100, group_by="source", weights="weights")
    assert received == ["NOTICE: rows too long for the budget: 'books' gets 0 of 50"]


def test_keep_best_keeps_the_highest_of_each_group(db):
    rng = random.Random(2)
    content = [(n, "w " * rng.randint(1, 9), rng.gauss(0, 1), n % 3) for n in range(600)]
    create(db, "docs", "id int, text text, q float8, g int", content)
    operate(db, "keep_best", "docs", "best", by_column="q", keep=0.4, group_by="g", max_copies=4)
    copies = dict(rows(db, "SELECT id, copies FROM best_decisions"))
    for group in range(3):
        ranked = sorted((row for row in content if row[3] == group), key=lambda row: -row[2])
        sizes, given = [len(row[1]) // 2 for row in ranked], [copies[row[0]] for row in ranked]
        kept = given.index(0)
        assert sum(sizes[:kept]) <= 0.4 * sum(sizes) < sum(sizes[: kept + 1])
        assert given == sorted(given, reverse=True)
        assert all(abs(given.count(n) - kept / 4) <= 1 for n in (1, 2, 3, 4))


def test_keep_best_puts_missing_values_last_and_breaks_ties_by_hash(db):
    values = ["NaN", None, "-Infinity", "Infinity", *[0] * 96]
    create(db, "docs", "id int, text text, q real", [(n, "w", q) for n, q in enumerate(values)])
    with messages(db) as received:
        operate(db, "keep_best", "docs", "best", by_column="q", keep=0.98)
    assert received == ['NOTICE: column "q" is NULL or NaN in 2 rows, which come last']
    assert column(db, "SELECT id FROM best_decisions WHERE NOT kept ORDER BY id") == [0, 1]
    operate(db, "keep_best", "docs", "best", by_column="q", keep_words=50)
    kept = column(db, "SELECT id FROM best")
    assert 3 in kept and 15 < sum(key < 50 for key in kept) < 35


def test_keep_best_passes_over_a_row_larger_than_its_budget(db):
    content = [(0, "w " * 50, 9), (1, "w w", 2), (2, "w w", 1), (3, "w", 0)]
    create(db, "docs", "id int, text text, q int", content)
    operate(db, "keep_best", "docs", "best", by_column="q", keep_words=4, max_copies=5)
    assert rows(db, "SELECT reason, copies FROM best_decisions ORDER BY id") == [
        ("too_long", 0),
        ("kept", 5),
        ("kept", 1),
        ("ranked_low", 0),
    ]


def test_keep_best_judges_new_rows_by_the_old_cuts(db):
    create(db, "docs", "id int, text text, q int, g text", [(n, "w", n, "a") for n in range(100)])
    operate(db, "keep_best", "docs", "best", by_column="q", keep=0.5, group_by="g", max_copies=2)
    new = [(1000, "a"), (60, "a"), (10, "a"), (1, "b"), (2, "b")]
    fill(db, "docs", [(100 + n, "w", q, g) for n, (q, g) in enumerate(new)])
    with messages(db) as received:
        db.execute("SELECT curate.refresh('best', only_new => true)")
    query = "SELECT copies FROM best_decisions WHERE id >= 100 ORDER BY id"
    assert (column(db, query), received) == ([2, 1, 0, 0, 2], [])
