"""decontaminate's overlap against its definition, and on a real benchmark in disguise."""

import gzip
import html
import json
import math
import random
from collections import Counter

import pytest

from support import reference
from support.sql import column, create, messages, operate, rows, value


def plain_words(text):
    return [w for w in reference.words(text, "simple_casefold") if len(w) > 1 or w.isdigit()]


def trigrams(text):
    words = plain_words(text)
    return list(zip(words, words[1:], words[2:], strict=False))


def overlaps(document, target, enough):
    """The overlap of a document with each text of a target, and that around its rarest 3-grams."""
    texts = {
        text
        for text in map(str.lower, target.values())
        if len({word for word in plain_words(text) if not word.isdigit()}) >= 6
    }
    holders = Counter(gram for text in texts for gram in set(trigrams(text)))
    word_holders = Counter(word for text in texts for word in set(plain_words(text)))
    places = trigrams(document)

    def weigh(some):
        return sum(math.log(1 + len(texts) / holders[gram]) for gram in some)

    found, at_rarest = {}, {}
    for key, text in target.items():
        if text.lower() not in texts:
            continue
        own, words = set(trigrams(text)), plain_words(text)
        reach = len(words) + 10
        telling = {w for w in words if len(words) < 10 or w.isdigit() or word_holders[w] <= 50}
        shares = []
        for place, gram in enumerate(places):
            if gram in own and holders[gram] <= 50:
                near = own.intersection(places[max(place - reach, 0) : place + reach + 1])
                share = weigh(near) / weigh(own)
                taken_in = telling.intersection(word for each in near for word in each)
                if share < enough or len(taken_in) >= min(len(telling), 8):
                    shares.append((gram, share))
        fewest = min(holders[gram] for gram in own)
        found[key] = max((share for _, share in shares), default=0)
        at_rarest[key] = max((s for gram, s in shares if holders[gram] == fewest), default=0)
    return found, at_rarest


def test_overlap_equals_its_definition(db):
    rng = random.Random(1)
    vocabulary = [f"w{n}" for n in range(12)] + ["a", "B", "7", "42"]

    def words(longest):
        return rng.choices(vocabulary, k=rng.randint(0, longest))

    def quote():
        kept = [word for word in rng.choice(items) if rng.random() < 0.95]
        cut = rng.randint(0, len(kept))
        return kept[:cut] + words(rng.choice([0, 60])) + kept[cut:] + words(30)

    stem = ["which", "of", "the", "following"]
    items = [stem * rng.randint(0, 1) + words(25) + [f"rare{n % 80}"] for n in range(160)]
    items += items[:10]
    target = {f"item {n}": " ".join(item) for n, item in enumerate(items)}
    docs = {n: " ".join(w for _ in range(rng.randint(0, 4)) for w in quote()) for n in range(120)}
    create(db, "target", "id text, text text", target.items())
    create(db, "docs", "id int, text text", docs.items())

    # No text is long enough for a run, so only overlap decides.
    operate(db, "decontaminate", "docs", "target", "chosen", ngram=100, min_words=100, overlap=0.61)
    decisions = rows(db, "SELECT id, kept, score, matched_ids FROM chosen_decisions")
    for key, kept, score, matched_ids in decisions:
        expected, at_rarest = overlaps(docs[key], target, 0.61)
        assert score == pytest.approx(max(expected.values()), abs=1e-5)
        assert matched_ids == (sorted(n for n in expected if at_rarest[n] >= 0.61) or None)
        assert kept == (max(expected.values()) < 0.61)
    assert 20 < sum(kept for _, kept, _, _ in decisions) < 100


def test_a_row_is_named_by_its_rarest_runs(db):
    rng = random.Random(2)

    def text(longest):
        return " ".join(rng.choices(["aa", "bb", "cc"], k=rng.randint(0, longest)))

    target = {n: text(20) for n in range(40)}
    docs = {n: text(600) for n in range(20)}
    create(db, "target", "id int, text text", target.items())
    create(db, "docs", "id int, text text", docs.items())
    for ngram, min_words in (9, 3), (8, 5), (9, 8), (8, 8):
        operate(db, "decontaminate", "docs", "target", "chosen", ngram=ngram, min_words=min_words)
        runs = {t: reference.shared_runs(t, [t], ngram, min_words) for t in target.values()}
        holders = Counter(run for own in runs.values() for run in own)
        for key, matched_ids in rows(db, "SELECT id, matched_ids FROM chosen_decisions"):
            assert set(matched_ids or []) == {
                str(n)
                for n in target
                for run in reference.shared_runs(docs[key], [target[n]], ngram, min_words)
                if holders[run] == min(map(holders.get, runs[target[n]]))
            }


def decide(db, target, docs, overlap=0.6):
    """Whether each document is kept, its score and the rows that it names."""
    create(db, "target", "id int, text text", enumerate(target))
    create(db, "docs", "id int, text text", enumerate(docs))
    query = (
        "SELECT curate.decontaminate('docs', 'target', 'chosen', replace => true, overlap => %s)"
    )
    db.execute(query, [overlap])
    return rows(db, "SELECT kept, score, matched_ids FROM chosen_decisions ORDER BY id")


def test_labels_and_markup_hide_nothing(db):
    question = "Why won't a café's kettle boil over?"
    choices = ["thick lid", "2 valves", "low flame", "hard water"]
    docs = [
        question + "".join(form.format(*pair) for pair in zip(labels, choices, strict=True))
        for form in ("\nOption {}: {}", " Choice {} - {}", "\nAnswer {}. {}", " ({}) {}")
        for labels in ("1234", "ABCD", ["i", "ii", "iii", "iv"])
    ]
    docs += [
        html.escape(question).replace("é", acute) + "".join(map(form.format, choices))
        for form in ('<li class="opt odd">{}</li>', "<br/>{}", "&nbsp;<td id='x' nowrap>{}</td>")
        for acute in ("&eacute;", "&#233;", "<em>&#xE9;</em>")
    ]
    item = " ".join([question, *choices])
    docs.append(f'<meta content="{item}">')
    assert decide(db, [item], docs) == [(False, 1, ["0"])] * len(docs)


def garbled(text, encoding="cp1252"):
    return "".join(bytes([b]).decode(encoding, "ignore") or chr(b) for b in text.encode())


FRENCH = "Quelle planète possède l’été le plus bref, à côté de Vénus ?"
RUSSIAN = "Какой газ выделяют зелёные растения днём при ярком свете солнца?"
CHINESE = "蜜蜂在冬天不能外出采蜜的时候依靠什么食物来维持生命？"
THAI = "ผึ้งกินอะไรในฤดูหนาวเมื่อไม่มีดอกไม้ให้เก็บน้ำหวาน"
CHOICES = "Which metal melts in a warm hand?\ntin\nnickel\tradium\r\ngallium 𝔾"
LATEX = r"Is $\theta \times \sin \varphi$ below $\frac{\pi}{10^{23}}$ in $\triangle PQR$, or is it \textbf{not} so"  # noqa: E501


COPIES = [
    *((item, json.dumps(item)) for item in (FRENCH, CHINESE, CHOICES, LATEX)),
    (CHOICES, json.dumps(json.dumps(CHOICES))),
    *((item, garbled(item)) for item in (FRENCH, RUSSIAN, CHINESE, THAI)),
    (FRENCH, garbled(FRENCH, "latin-1")),
    (FRENCH, garbled(garbled(FRENCH))),
    (FRENCH, "QUELLE PLANETE POSSEDE L'ETE LE PLUS BREF A COTE DE VENUS"),
    (
        "Il dit « un café\u00a0» et “groß“ en été…» puis il part",
        'Il dit "un café" et groß en été puis il part',
    ),
    (RUSSIAN, RUSSIAN.replace("ё", "е").replace("а", "а\u0301")),
    *((item, gap.join(item)) for item in (CHINESE, THAI) for gap in (" ", "\u3000", "\n")),
    (LATEX, "Is θ × sin φ below π/10²³ in △PQR, or is it not so"),
    (
        "I can't say who'd won, as they're sure Ann's boat didn't",
        "I ca n't say who 'd won , as they 're sure Ann 's boat DID N'T",
    ),
    (
        "Why does photosynthesis stop in the coldest weeks?",
        "Why does photo-\nsynthesis stop in the cold-\r\nest weeks?",
    ),
    ("كم يوما في 12 شهرا من شهور السنة القمرية", "کَمْ يَوْمًا فِی ١٢ شَهْرًا مِنْ شُهُـــورِ السَّنَةِ الْقَمَرِيَّةِ"),
    ("כמה ימים יש בשנה אחת לפי לוח השמש", "כַּמָּה יָמִים יֵשׁ בְּשָׁנָה אַחַת לְפִי לוּחַ הַשֶּׁמֶשׁ"),
]


def test_a_copy_that_reads_the_same_is_found(db):
    query = """SELECT overlap FROM curate_internal.find_leaks(
                   %s, (SELECT curate_internal.benchmark(%s, 13, 8, 0.6, NULL)))"""
    for item, copy in COPIES:
        assert value(db, query, item, copy) == value(db, query, copy, item) == 1, copy


def test_marks_that_are_letters_count(db):
    item = "कौन सी नदी सबसे लंबी है और कहाँ से निकलती है"
    assert decide(db, [item], [item.replace("ी", "ा")])[0][0]


def test_an_overlap_needs_the_telling_words(db):
    stem = "which of these is the best known reason for the fall of"
    target = [f"{stem} town{n}" for n in range(100)]
    target += [
        "Who is the inventor of dynamite?",
        stem,
    ]
    target += ["What is the least common multiple of the numbers 4 and 9?"]
    innocent = [
        "Kim, who is the inventor of this toy, left.",
        target[-2],
        target[-1].replace("9", "7"),
    ]
    decisions = decide(db, target, [*innocent, target[-3] + "\nS. Kim", target[-1]])
    assert [kept for kept, _, _ in decisions] == [True, True, True, False, False]


def test_an_item_of_common_words_is_no_stock_phrase(db):
    words = "what are the parts that make up an atom"
    target = [words, *(f"{n} {' '.join(reversed(words.split()))}" for n in range(100))]
    assert decide(db, target, [words]) == [(False, 1, ["0"])]


def test_a_target_made_of_common_words_is_still_found(db):
    rng = random.Random(3)
    target = [" ".join(rng.sample([f"w{n}" for n in range(12)], 9)) for _ in range(200)]
    assert not any(kept for kept, _, _ in decide(db, target, target))


def test_equal_items_count_as_one(db):
    item = "Which bird sleeps on the wing?\nthe swift\nthe wren"
    quiz = item.replace("\nthe s", " A. the s").replace("\n", " Option 2: ")
    [(kept, score, ids)] = decide(db, [item, item.upper()] * 500, [quiz])
    assert (kept, score, len(ids)) == (False, 1, 100)


def test_inequalities_are_no_tags(db):
    item = "Given low<mid and also that high>mid, order them"
    assert decide(db, [item], [item.replace("<", " < ")]) == [(False, 1, ["0"])]


@pytest.mark.parametrize("overlap", [0.6, None])
def test_formulas_match_only_in_a_copy(db, overlap):
    drawing = 'label("A", A, SW); label("B", B, N); label("C", C, SE); label("D", D, E);'
    ellipse = r"\frac{(x - h)^2}{a^2} + \frac{(y - k)^2}{b^2} = 1"
    target = [
        f"{drawing} How long is the fence that goes round this field, if every side is one mile?",
        f"Solve {ellipse} for y",
    ]
    docs = [f"Name the shape. {drawing}", f"Plot {ellipse} now", *(f"Try: {t}" for t in target)]
    decisions = [(kept, ids) for kept, _, ids in decide(db, target, docs, overlap=overlap)]
    assert decisions == [(True, None), (True, None), (False, ["0"]), (False, ["1"])]


@pytest.mark.parametrize("overlap", [0.6, None])
def test_a_shared_preamble_names_no_row(db, overlap):
    preamble = " ".join(f"w{n}" for n in range(60))
    target = [f"{preamble} {end}" for end in ("who wrote it", "when was that", "when was that")]
    decisions = [(k, ids) for k, _, ids in decide(db, target, [preamble, *target], overlap=overlap)]
    assert decisions == [(False, None), (False, ["0"]), (False, ["1", "2"]), (False, ["1", "2"])]


@pytest.mark.parametrize("place", ["question", "jsonb_build_object('question', question) AS meta"])
def test_a_question_counts_by_default(db, place):
    question = "Which bird can stay in the air for ten months?"
    db.execute(f"""
        CREATE TABLE target AS SELECT question || repeat(' one of many long choices', 9) || ' ' ||
            (SELECT string_agg('w' || n, ' ') FROM generate_series(1, 30) n) AS text, {place}
        FROM (VALUES ('{question}')) v (question)""")
    create(db, "docs", "id int, text text", [(1, question)])
    assert operate(db, "decontaminate", "docs", "target", "chosen").rows_out == 0
    assert (
        operate(db, "decontaminate", "docs", "target", "o", target_columns="{text}").rows_out == 1
    )
    assert value(db, "SELECT rows_out FROM curate.refresh('o')") == 1


def test_only_new_uses_the_stored_target_until_it_changes(db):
    first, second = "one two three four five six seven", "red green blue cyan pink teal grey"
    create(db, "target", "id text, text text", [("q1", first)])
    create(db, "docs", "id int, text text", [(1, second)])
    operate(db, "decontaminate", "docs", "target", "chosen")

    def refresh(change):
        db.execute(change)
        with messages(db) as received:
            db.execute("SELECT curate.refresh('chosen', only_new => true)")
        leaks = rows(db, "SELECT id, matched_ids FROM chosen_decisions WHERE NOT kept")
        return dict(leaks), any("in full" in message for message in received)

    assert refresh(f"INSERT INTO docs VALUES (2, '{first}')") == ({2: ["q1"]}, False)
    assert refresh("UPDATE target SET id = 'q2'") == ({2: ["q2"]}, True)
    assert refresh(f"UPDATE target SET text = '{second}'") == ({1: ["q2"]}, True)


def read(shared_data, name):
    with gzip.open(shared_data / f"{name}.jsonl.gz") as lines:
        return [json.loads(line) for line in lines]


def as_quiz(item):
    choices = [f"{label}. {choice}" for label, choice in zip("ABCD", item["choices"], strict=True)]
    return "\n".join([item["question"], *choices, "Answer: B"])


def as_options(item):
    return item["question"] + "".join(
        f"\nOption {n}: {c}" for n, c in enumerate(item["choices"], 1)
    )


def as_html(item):
    return "".join(f"<li>{html.escape(part)}</li>" for part in [item["question"], *item["choices"]])


def reworded(item):
    words = item["text"].split()
    changed = ["other" if n % 10 == 0 else word for n, word in enumerate(words, 1)]
    return " ".join(changed) if len(words) >= 30 else None


@pytest.mark.parametrize(
    ("disguise", "share"), [(as_quiz, 0.99), (as_options, 0.99), (as_html, 0.99), (reworded, 0.95)]
)
def test_disguised_items_are_found(db, shared_data, disguise, share):
    items = read(shared_data, "targets/mmlu")
    docs = {item["id"]: f"Try this!\n{text}\nNext" for item in items if (text := disguise(item))}
    create(db, "bench", "id int, text text", [(item["id"], item["text"]) for item in items])
    create(db, "docs", "id int, text text", docs.items())
    operate(db, "decontaminate", "docs", "bench", "chosen")
    found = column(db, "SELECT id FROM chosen_decisions WHERE id::text = ANY (matched_ids)")
    assert len(found) >= share * len(docs) > 3000


def test_bare_questions_are_found_and_innocent_documents_stay(db, shared_data):
    items = [r for name in ("mmlu", "gsm8k", "math") for r in read(shared_data, f"targets/{name}")]
    docs = [r["text"] for name in ("dclm", "pile") for r in read(shared_data, f"corpora/{name}")]
    questions = [r["question"] for r in items if len(r.get("question", "").split()) >= 8]
    content = [(n, r["text"], r.get("question")) for n, r in enumerate(items)]
    create(db, "bench", "id int, text text, question text", content)
    create(db, "docs", "id int, text text", enumerate(docs + [f"Ask: {q} Next" for q in questions]))
    operate(db, "decontaminate", "docs", "bench", "chosen")
    dropped = column(db, "SELECT id FROM chosen_decisions WHERE NOT kept")
    assert sum(key < len(docs) for key in dropped) <= 3
    assert sum(key >= len(docs) for key in dropped) >= 0.99 * len(questions) > 4000
