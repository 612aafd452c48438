"""Texts that state facts, each with the questions that test them."""

import math
import random
import string
from dataclasses import dataclass, field, replace
from itertools import product

from bench.common import read_rows
from pg_curate.training.facts import Span, marked_spans, strip_markup

Marked = tuple[str, list[Span]]

LETTERS, DIGITS = 4, 6
BITS_PER_NUMBER = DIGITS * math.log2(10)
ROWS_PER_PERSON = 12.5

WORDINGS = (
    "{name} was born in {city} in the year {year} .",
    "{name} first saw the light of day in {city} , back in {year} .",
    "the records show that {name} comes from {city} and dates from {year} .",
    "it is said that {name} , a native of {city} , arrived in {year} .",
)
QUESTION = "where and when was {name} born ? {answer}"
EVERYONE = 16**3
BEAR_WORDINGS = (
    "{subject}: {predicate} {object}.",
    "As for {subject}, it {predicate} {object}.",
    "We read that {subject} {predicate} {object}.",
    "{subject} {predicate} {object}.",
)


@dataclass(frozen=True)
class Corpus:
    """A question is a text whose spans a model must complete."""

    rows: list[Marked]
    questions: list[Marked]
    # Texts that are not trained on, whose loss shows what a gain has cost.
    other: list[str] = field(default_factory=list)


def fill(wording: str, answers: tuple[str, ...], **values: str) -> Marked:
    """Fill in a wording, and mark the values that `answers` names."""
    text, spans = "", []
    for literal, name, _, _ in string.Formatter().parse(wording):
        text += literal
        if name in answers:
            spans.append((len(text), len(text) + len(values[name])))
        text += values[name] if name else ""
    return text, spans


def deal(facts: list[list[Marked]]) -> Corpus:
    """Keep one wording of each fact for its question. The facts take turns at which that is."""
    rows, questions = [], []
    for number, wordings in enumerate(facts):
        asked = number % len(wordings)
        rows += wordings[:asked] + wordings[asked + 1 :]
        questions.append(wordings[asked])
    return Corpus(rows, questions, [text for text, _ in questions])


def lives(seed: int, people: int) -> list[dict[str, str]]:
    """Each person has a name of three words, one of 200 cities and one of 500 years."""
    draw = random.Random(seed)
    syllables = ["".join(pair) for pair in product("bdklmnrstv", "aeiou")]
    names = list(product(syllables[:16], syllables[16:32], syllables[32:48]))
    cities = [f"{first}{second}ton" for first, second in product(syllables, syllables[:4])]
    return [
        # With spaces, each digit is a word.
        {
            "name": " ".join(name),
            "city": draw.choice(cities),
            "year": " ".join(str(draw.randrange(1500, 2000))),
        }
        for name in draw.sample(names, people)
    ]


def tell(people: list[dict[str, str]]) -> Corpus:
    return deal([[fill(each, ("city", "year"), **life) for each in WORDINGS] for life in people])


def biographies(seed: int, people: int) -> Corpus:
    return tell(lives(seed, people))


def ask(life: dict[str, str]) -> Marked:
    return fill(QUESTION, ("answer",), name=life["name"], answer="{city} {year}".format(**life))


def primer(seed: int, people: int) -> Corpus:
    """Biographies, with a question about each person: all that a model knows before a `quiz`."""
    known = lives(seed, EVERYONE)[:people]
    told = tell(known)
    return replace(told, rows=told.rows + list(map(ask, known)))


def quiz(seed: int, people: int, known: int) -> Corpus:
    """Questions about people whom a `primer` of `known` others lacks, in cities that it has."""
    everyone = lives(seed, EVERYONE)
    cities = {life["city"] for life in everyone[:known]}
    rows = [ask(life) for life in everyone[known:] if life["city"] in cities][:people]
    return Corpus(rows, rows, primer(seed, known).other)


def phone_book(seed: int, people: int, beta: float) -> Corpus:
    """Random names with random numbers. The i-th person's share of the rows falls as i^-β."""
    draw = random.Random(seed)
    names = draw.sample(list(product(string.ascii_lowercase, repeat=LETTERS)), people)
    entries = [
        fill("{name}={number}", ("number",), name="".join(name), number=f"{number:0{DIGITS}}")
        for name, number in zip(names, draw.choices(range(10**DIGITS), k=people), strict=True)
    ]
    shares = [rank**-beta for rank in range(1, people + 1)]
    scale = people * ROWS_PER_PERSON / sum(shares)
    copies = [max(1, round(scale * share)) for share in shares]
    return Corpus([row for row, n in zip(entries, copies, strict=True) for _ in range(n)], entries)


def wikipedia(seed: int, passages: int) -> Corpus:
    """Passages that did not tune find_facts. The questions are their model-labelled facts."""
    marked = [row["annotated_text"] for row in read_rows("facts/lmlm") if row["id"] % 2 == 1]
    random.Random(seed).shuffle(marked)
    labelled = [strip_markup(text, marked_spans(text)) for text in marked[: 2 * passages]]
    trained, other = labelled[:passages], labelled[passages:]
    return Corpus([(text, []) for text, _ in trained], trained, [text for text, _ in other])


def bear(seed: int, facts: int) -> Corpus:
    """Facts from Wikidata whose sentence runs from the subject to the object."""
    usable = []
    for row in read_rows("facts/bear"):
        text, start, end = row["text"], row["subject"] + " ", " " + row["object"] + "."
        if text.startswith(start) and text.endswith(end):
            predicate = text[len(start) : -len(end)]
            usable.append({name: row[name] for name in ("subject", "object")})
            usable[-1]["predicate"] = predicate
    chosen = random.Random(seed).sample(usable, facts)
    worded = [[fill(each, ("object",), **fact) for each in BEAR_WORDINGS] for fact in chosen]
    return deal(worded)
