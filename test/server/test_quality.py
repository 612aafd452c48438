"""quality() against a plain reference."""

import gzip
import json
import random

import pytest
from psycopg.rows import dict_row

from support import plain_quality
from support.data import records
from support.sql import create, messages, operate, rows, value

PIECES = [
    *[
        "the",
        "The",
        "of",
        "with",
        "a",
        "b",
        "12",
        "é",
        "語",
        "longer_than_eight",
        "12345678",
        "\x01",
    ],
    *["#", ".", "...", "…", "!", "。", '"', "”", "-", "•"],
    *[" "] * 14,
    *["\n", "\n", "\n\n", "\r\n", "\t", "\u00a0", "\u3000", "\u2028", "\u200b", "\ufeff"],
    *["ก", "ก" * 7, "x" * 17, "」", ".[1]", "[23]", ":"],
]


def assert_as_reference(db, texts):
    for argument, words in ("", "NULL"), (", 'standard'", "curate.words(text)"):
        query = f"""SELECT q.*, curate.line_breaks(text {argument}), curate.symbol_chars(text),
                           curate.prose_chars(text), {words} AS given
                    FROM unnest(%s::text[]) WITH ORDINALITY t (text, n),
                         curate.quality(text {argument}) q ORDER BY n"""
        measured = db.cursor(row_factory=dict_row).execute(query, [texts]).fetchall()
        for text, measures in zip(texts, measured, strict=True):
            given = measures.pop("given")
            assert measures == plain_quality.quality(text, given), text


def test_random_texts(db):
    generator = random.Random(0)
    texts = []
    for _ in range(600):
        phrases = ["".join(generator.choices(PIECES, k=generator.randrange(30))) for _ in range(4)]
        texts.append("".join(generator.choices(phrases, k=generator.randrange(8))))
    assert_as_reference(db, texts)


@pytest.mark.parametrize(
    ("corpus", "stride"),
    [
        ("dclm", 40),
        ("c4", 10),
        ("fineweb_edu", 2),
        ("wikipedia", 5),
        ("pile", 15),
        ("xquad", 7),
        ("ntrex", 7),
    ],
)
def test_real_texts(db, shared_data, corpus, stride):
    with gzip.open(shared_data / "corpora" / f"{corpus}.jsonl.gz", "rt") as file:
        assert_as_reference(db, [json.loads(line)["text"] for line in list(file)[:: 2 * stride]])


def test_only_the_count_goes_past_a_million_words(db):
    query = """SELECT words, mean_word_length, hash_signs
               FROM curate.quality(repeat('ab ', 1000000) || repeat('#### ', 5))"""
    assert rows(db, query) == [(1000005, 2, 0)]


def test_invisible_lines_are_blank(db):
    query = "SELECT curate.quality(%s) = curate.quality(%s)"
    assert value(db, query, "One.\n\u200b\nTwo.\n\ufeff \u2060\nThree.", "One.\n\nTwo.\n\nThree.")


def test_presets_drop_what_their_conditions_do(db):
    """The presets skip the n-grams where a bound shows that they pass."""
    rng = random.Random(1)
    texts = []
    for _ in range(400):
        words = [f"w{rng.randrange(300)}" for _ in range(rng.randrange(200))]
        phrase = ["the", "of", *words[: rng.randrange(10)]][rng.randrange(3) :]
        for _ in range(rng.randrange(8)):
            place = rng.randint(0, len(words))
            words[place:place] = phrase
        texts.append("".join(word + rng.choice(["\n", " $% ", *" " * 6]) for word in words))
    create(db, "docs", "id int, text text", enumerate(texts))
    conditions = json.dumps(dict(rows(db, "SELECT rule, condition FROM curate.presets()")))
    operate(db, "filter", "docs", "by_hand", drop_if=conditions)
    operate(db, "filter", "docs", "built_in", presets="{gopher,fineweb,any_language}")
    query = "SELECT rules FROM {}_decisions ORDER BY id"
    broken = rows(db, query.format("built_in"))
    assert broken == rows(db, query.format("by_hand"))
    assert 20 < sum("gopher_top_4gram" in rules for (rules,) in broken) < 300


JUNK = {
    "too short": "array_to_string(words[:30], ' ')",
    "one line again": r"repeat(lines[2] || E'\n', 20)",
    "a phrase again": """text || repeat(' ' || array_to_string(words[3:8], ' '),
                                        cardinality(words) / 15)""",
    "menu": r"""(SELECT string_agg(array_to_string(words[i:i + 2], ' '), E'\n')
                 FROM generate_series(1, cardinality(words), 3) i)""",
    "bullets": "regexp_replace(text, '^', '• ', 'gn')",
    "teasers": r"(SELECT string_agg(left(l, length(l) / 2) || '...', E'\n') FROM unnest(lines) l)",
    "hash tags": "'#' || array_to_string(words, ' #') || '.'",
    "numbers": "(SELECT string_agg(w || ' ' || hashtext(w), ' ') FROM unnest(words) w) || '.'",
    "symbols": "array_to_string(words, ' $%& ') || '.'",
}


def test_any_language_keeps_articles_and_drops_junk(db, shared_data):
    articles = [(row["id"], row["text"], row["lang"]) for row in records(shared_data, "ntrex")]
    create(db, "docs", "id int, text text, lang text", articles)
    db.execute(f"""
        CREATE TABLE junk AS SELECT id * 10 + n AS id, j.text, lang
        FROM docs, string_to_array(text, E'\\n') lines, curate.words(text) words,
             unnest(ARRAY[{", ".join(JUNK.values())}]) WITH ORDINALITY j (text, n)
        WHERE id % 12 = 0""")
    query = """SELECT min(share), max(share)
               FROM (SELECT avg(kept::int) AS share
                     FROM {} JOIN o_decisions USING (id) GROUP BY lang) s"""
    operate(db, "filter", "docs", "o", presets="{any_language}")
    assert rows(db, query.format("docs"))[0][0] >= 0.9
    db.execute("SELECT curate.drop_selection('o')")
    operate(db, "filter", "junk", "o", presets="{any_language}")
    assert rows(db, query.format("junk"))[0][1] <= 0.02


def test_any_language_keeps_prose_with_listings(db):
    rng = random.Random(2)

    def words(count):
        return " ".join("".join(rng.choices("abcdefghij", k=5)) for _ in range(count))

    def listing():
        return [f"let {words(1)} = {words(1)};" for _ in range(8)] + ["}"] * 4

    again = listing()
    chapter = [line for _ in range(6) for line in [words(45) + ".", *again, *listing()[6:]]]
    wrapped = [
        line for _ in range(6) for line in [words(12), words(12), words(3) + ":", *listing()]
    ]
    texts = {
        "chapter": chapter,
        "wrapped": wrapped,
        "cited": [words(45) + ".[2][13]" for _ in range(6)],
        "listings alone": [line for _ in range(6) for line in listing()],
        "a menu with a notice": [words(2) for _ in range(60)] + [words(20) + "."],
        "a page twice": [words(45) + "." for _ in range(6)] * 2,
        "a phrase in each paragraph": [
            f"{words(30)} we sell the best cheap shoes in all of the town." for _ in range(9)
        ],
    }
    create(db, "docs", "id text, text text", [(k, "\n".join(v)) for k, v in texts.items()])
    operate(db, "filter", "docs", "o", presets="{any_language}")
    assert rows(db, "SELECT id FROM o ORDER BY id") == [("chapter",), ("cited",), ("wrapped",)]
    query = "SELECT jsonb_object_agg(rule, condition)::text FROM curate.presets() WHERE preset = %s"
    operate(db, "filter", "docs", "by_hand", drop_if=value(db, query, "any_language"))
    query = "SELECT rules FROM {}_decisions ORDER BY id"
    assert rows(db, query.format("by_hand")) == rows(db, query.format("o"))


def test_a_preset_that_drops_nearly_everything_warns(db):
    text = "この町では毎朝早くに市場が開き、近くの農家が野菜を売ります。"
    create(db, "docs", "id int, text text", enumerate([text] * 10))
    with messages(db) as received:
        operate(db, "filter", "docs", "o", presets="{gopher,fineweb}")
    assert received == ['WARNING: preset "gopher" drops 100% of the rows']
    assert value(db, "SELECT (curate.quality(%s, 'standard')).words", text) > 10
