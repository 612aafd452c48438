"""Near-duplicates: what similarity means, what dedup finds, and what it leaves."""

import random

import psycopg
import pytest

from support import reference
from support.data import records
from support.sql import column, create, fill, messages, operate, rows, value


def jaccard(a, b):
    def shingles(text):
        words = reference.words(text, "simple_casefold")
        return {tuple(words[i : i + 5]) for i in range(len(words) - 4)}

    ours, theirs = shingles(a), shingles(b)
    return len(ours & theirs) / len(ours | theirs) if ours and theirs else float(a == b)


def page(rng, length):
    return [f"w{rng.randrange(5000)}" for _ in range(length)]


def edit(rng, words, count):
    """Insert, delete or change some words, which shifts those that follow."""
    words = list(words)
    for _ in range(count):
        place = rng.randrange(len(words))
        words[place : place + rng.randint(0, 1)] = page(rng, rng.randint(0, 1))
    return words


def load(db, pages):
    texts = dict(enumerate(map(" ".join, pages)))
    create(db, "docs", "id int, text text", texts.items())
    return texts


def duplicates(db):
    query = "SELECT id, duplicate_of, score FROM chosen_decisions WHERE NOT kept"
    return {key: (original, score) for key, original, score in rows(db, query)}


def test_similarity_is_the_jaccard_index_of_5_grams(db):
    rng = random.Random(1)
    vocabulary = ["a", "A", "É", "é", "x" * 16, "x" * 17, "x" * 8 + "y", "7"]
    for _ in range(300):
        words = rng.choices(vocabulary, k=rng.randint(1, 40))
        a, b = " ".join(words), ",\n".join(edit(rng, words + ["a"] * 2, rng.randint(0, 2)))
        assert value(db, "SELECT curate.similarity(%s, %s)", a, b) == jaccard(a, b)


def test_signatures_never_change_and_need_no_vector_instructions(db):
    query = """SELECT md5(string_agg(substr(curate_internal.sketch(text, %s::integer), 1, 208),
                                     '' ORDER BY n))
               FROM generate_series(0, 3000, 7) n,
                    LATERAL (SELECT string_agg(repeat('Aé', i %% 9) || i, ' ' ORDER BY i)
                             FROM generate_series(1, n) i) t (text)"""
    assert {value(db, query, simd) for simd in range(3)} == {"50e96b4050ede2add127ea36ef940b88"}


@pytest.mark.parametrize("threshold", [0.5, 0.8])
def test_planted_pairs(db, threshold):
    rng = random.Random(2)
    pages = [page(rng, rng.choice([30, 100, 400])) for _ in range(1500)]
    texts = load(db, pages + [edit(rng, p, rng.randint(1, len(p) // 8)) for p in pages])
    operate(db, "dedup", "docs", "chosen", similarity=threshold)
    found = duplicates(db)

    actual = {key + 1500: jaccard(texts[key], texts[key + 1500]) for key in range(1500)}
    close = [key for key in actual if actual[key] >= threshold + 0.1]
    assert len(close) > 100
    assert sum(key in found for key in close) >= 0.99 * len(close)
    for key, (original, score) in found.items():
        assert original == key - 1500
        assert score >= threshold and actual[key] >= threshold - 0.15

    # An estimate that is biased would move the threshold.
    errors = [found[key][1] - actual[key] for key in close if key in found]
    assert abs(sum(errors) / len(errors)) < 0.005


def test_edited_copies_of_real_pages(db, shared_data):
    rng = random.Random(3)
    texts = {row["id"]: row["text"] for row in records(shared_data, "c4")[::2]}
    copies = {
        key + 10**6: "Home | News\n" + " ".join(edit(rng, text.split(" "), rng.randint(0, 6)))
        for key, text in texts.items()
        if text.count(" ") > 10
    }
    texts |= copies
    create(db, "docs", "id int, text text", texts.items())
    operate(db, "dedup", "docs", "chosen", similarity=0.8)
    found = duplicates(db)

    close = [key for key in copies if jaccard(texts[key], texts[key - 10**6]) >= 0.9]
    assert sum(key in found for key in close) >= 0.98 * len(close) > 500
    assert min(jaccard(texts[key], texts[original]) for key, (original, _) in found.items()) >= 0.6


def test_a_drifting_series_does_not_collapse(db):
    words = page(random.Random(4), 2200)
    texts = load(db, [words[start : start + 200] for start in range(0, 2000, 4)])
    operate(db, "dedup", "docs", "chosen", similarity=0.8)
    kept = set(column(db, "SELECT id FROM chosen"))
    assert 60 < len(kept) < 120
    for key, (original, _) in duplicates(db).items():
        assert original in kept and original < key
        assert jaccard(texts[key], texts[original]) > 0.65


def test_copies_are_found_among_pages_of_one_template(db):
    rng = random.Random(5)
    template = page(rng, 140)
    pages = [template + page(rng, 60) for _ in range(3000)]
    load(db, pages + [[*words, "more"] for words in pages[::10]])
    operate(db, "dedup", "docs", "chosen", similarity=0.8)
    originals = {key: original for key, (original, _) in duplicates(db).items()}
    assert originals == {3000 + n: 10 * n for n in range(300)}


def test_decisions_do_not_depend_on_work_mem(db):
    rng = random.Random(6)
    pages = [page(rng, 60) for _ in range(1500)]
    load(db, [edit(rng, rng.choice(pages), rng.randint(0, 2)) for _ in range(6000)])
    results = []
    for work_mem in "64MB", "64kB":
        db.execute(f"SET work_mem = '{work_mem}'")
        operate(db, "dedup", "docs", "chosen", similarity=0.8)
        results.append(duplicates(db))
    assert results[0] == results[1] and len(results[0]) > 2000


def test_only_new_gives_what_a_full_run_gives_to_later_keys(db):
    rng = random.Random(7)
    pages = [page(rng, rng.choice([3, 80])) for _ in range(600)]
    texts = [
        " ".join(edit(rng, [*rng.choice(pages), "end"], rng.randint(0, 2))) for _ in range(1500)
    ]
    create(db, "docs", "id int, text text", enumerate(texts[:1200]))
    operate(db, "dedup", "docs", "chosen", similarity=0.8)
    fill(db, "docs", enumerate(texts[1200:], 1200))
    db.execute("SELECT curate.refresh('chosen', only_new => true)")
    stepwise = duplicates(db)
    db.execute("SELECT curate.refresh('chosen')")
    assert stepwise == duplicates(db)
    assert sum(key >= 1200 > original for key, (original, _) in stepwise.items()) > 100


@pytest.mark.parametrize("options", [{}, {"similarity": 0.8}])
def test_only_new_reads_no_old_text_and_lets_no_new_row_win(db, options):
    text = " ".join(page(random.Random(8), 100))
    create(db, "stored", "id int, text text, rating int", [(5, text, 1), (6, text, 0)])
    db.execute("""
        CREATE FUNCTION guarded(id int, text text) RETURNS text STABLE LANGUAGE plpgsql AS $$
        BEGIN
            IF id > 4 AND current_setting('test.guard', true) = 'on' THEN RAISE 'read'; END IF;
            RETURN text;
        END $$;
        CREATE VIEW docs AS SELECT id, guarded(id, text) AS text, rating FROM stored""")
    operate(db, "dedup", "docs", "chosen", prefer="rating", **options)
    fill(db, "stored", [(1, text, 9)])
    db.execute("SET test.guard = on")
    db.execute("SELECT curate.refresh('chosen', only_new => true)")
    assert {key: original for key, (original, _) in duplicates(db).items()} == {1: 5, 6: 5}
    with pytest.raises(psycopg.errors.RaiseException):
        db.execute("SELECT curate.refresh('chosen')")


@pytest.mark.parametrize("options", [{}, {"similarity": 0.8}])
@pytest.mark.parametrize("kind", ["float8", "real", "numeric"])
def test_nan_is_preferred_least(db, options, kind):
    create(db, "docs", f"id int, text text, q {kind}", [(1, "a", "NaN"), (2, "a", -5), (3, "a", 1)])
    operate(db, "dedup", "docs", "chosen", prefer="q", **options)
    assert column(db, "SELECT id FROM chosen") == [3]


@pytest.mark.parametrize("options", [{}, {"similarity": 0.8}])
def test_rows_are_compared_within_their_group(db, options):
    text = " ".join(page(random.Random(9), 50))
    crawls = ["may", "may", "", None, None, "june"]
    keys = [f"{n} " + "k" * 20 * n for n in range(8)]
    create(
        db, "docs", "id text, text text, crawl text", zip(keys, [text] * 6, crawls, strict=False)
    )
    operate(db, "dedup", "docs", "chosen", group_by="crawl", **options)
    fill(db, "docs", [(keys[6], text, "june"), (keys[7], text, "july")])
    db.execute("SELECT curate.refresh('chosen', only_new => true)")
    assert {key: original for key, (original, _) in duplicates(db).items()} == {
        keys[later]: keys[first] for later, first in [(1, 0), (4, 3), (6, 5)]
    }


@pytest.mark.parametrize(("ending", "noticed"), [(8, True), (2, False)])
def test_a_notice_tells_of_rows_that_share_only_an_opening(db, ending, noticed):
    rng = random.Random(10)
    prompt = page(rng, 600)
    load(db, [prompt + page(rng, ending) for _ in range(8)])
    with messages(db) as received:
        assert operate(db, "dedup", "docs", "chosen", similarity=0.8).rows_out == 1
    notice = "NOTICE: 7 of 7 duplicates share only an opening with the row that stays"
    assert received == [notice] * noticed
