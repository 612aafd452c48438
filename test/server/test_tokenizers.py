"""The tokenizers and text_hash against Python's Unicode tables and the xxHash library."""

import hashlib
import random
import sys
import unicodedata
import uuid
from collections import Counter

import pytest
import xxhash

from support import reference
from support.data import CORPORA, records
from support.sql import column, rows, value

TOKENIZERS = ["simple", "standard", "simple_casefold", "standard_casefold"]
ASCII = [
    "a",
    "Zq",
    "_",
    "7",
    " ",
    " ",
    "\n",
    "-",
    "@[`{/:",
    "\x7f",
    "<",
    "=",
    "longer_than_16_bytes",
]
# Marks, joiners, jamo, and characters that grow, shrink, compose or change class.
TRICKY = [*"éÉßẞİıǰΐΣςŉǅﬁ½²™℃Ａ１…’—😀𝐀𐐀Яяकिن한ﷺ¨ª·", *"\u0301\u0323\u0338\u0345\u094d\u064e"]
TRICKY += [*"\u200c\u200d\ufe0f\u00ad\u00a0\ufeff\u1112\u1161\u11ab\u212a\u2126"]
UNSPACED = [
    "我们",
    "喜欢",
    "音乐",
    "です",
    "カタカナ",
    "ｶﾞ",
    "ー",
    "々",
    "ภาษา",
    "ไทย",
    "น้ำ",
    "𠀀",
    "。",
]


def words_of(db, texts, tokenizer):
    query = """SELECT curate.words(text, %s) FROM unnest(%s::text[]) WITH ORDINALITY u (text, n)
               ORDER BY n"""
    return column(db, query, tokenizer, texts)


def random_texts(pieces, count):
    rng = random.Random(1)
    return [
        "".join(rng.choices(rng.choice([pieces, ASCII * 8 + pieces]), k=rng.randint(0, 90)))
        for _ in range(count)
    ]


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_random_text(db, tokenizer):
    texts = random_texts(ASCII + TRICKY, 3000)
    for text, words in zip(texts, words_of(db, texts, tokenizer), strict=True):
        assert words == reference.words(text, tokenizer), ascii(text)


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_every_position_in_a_vector(db, tokenizer):
    endings = ["", "e\u0301 x", "é", " 𝐀b", "’s", "<\u0338a", "ﬁ" * 40]
    texts = [fill * n + end for fill in ("a", " ", "B ") for n in range(140) for end in endings]
    assert words_of(db, texts, tokenizer) == [reference.words(t, tokenizer) for t in texts]


@pytest.mark.skipif(
    unicodedata.unidata_version > "15.0.0", reason="Python may know characters that ICU does not"
)
@pytest.mark.parametrize("tokenizer", ["simple", "simple_casefold"])
def test_every_character(db, tokenizer):
    characters = map(chr, range(1, sys.maxunicode + 1))
    known = [c for c in characters if unicodedata.category(c) not in ("Cn", "Cs", "Co")]
    texts = [" ".join(f"a{c}b {c}" for c in known[i : i + 50]) for i in range(0, len(known), 50)]
    for text, words in zip(texts, words_of(db, texts, tokenizer), strict=True):
        assert words == reference.words(text, tokenizer), ascii(text)


def test_dictionaries_only_add_boundaries(db):
    texts = random_texts(ASCII + TRICKY + UNSPACED * 4, 2000)
    for text, words in zip(texts, words_of(db, texts, "standard"), strict=True):
        pieces = iter(words)
        for run in reference.words(text, "standard"):
            joined = ""
            while len(joined) < len(run):
                joined += next(pieces)
            assert joined == run, ascii(text)
        assert not list(pieces)


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_normal_forms_give_the_same_words(db, tokenizer):
    texts = random_texts(ASCII + TRICKY + UNSPACED, 1000)
    expected = words_of(db, texts, tokenizer)
    for form in ("NFC", "NFD", "NFKD"):
        assert words_of(db, [unicodedata.normalize(form, t) for t in texts], tokenizer) == expected


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_a_long_text_has_the_words_of_its_lines(db, tokenizer):
    texts = random_texts(ASCII + TRICKY + UNSPACED, 3000)
    expected = [word for words in words_of(db, texts, tokenizer) for word in words]
    assert words_of(db, ["\n".join(texts)], tokenizer) == [expected]
    query = "SELECT e.* FROM curate.entries(curate.to_unigram(%s, %s)) e"
    assert dict(rows(db, query, "\n".join(texts), tokenizer)) == Counter(expected)


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_no_character_that_decomposes_ends_a_piece_inside_a_word(db, tokenizer):
    characters = [c for c in map(chr, range(0x20000)) if unicodedata.decomposition(c)]
    # The character is the last at which the first piece of 4,096 bytes could end.
    query = """SELECT c FROM unnest(%s::text[]) c, concat('a', c, U&'\\0301b') tail
               WHERE curate.words(repeat(' ', 4095) || tail, %s) <> curate.words(tail, %s)"""
    assert column(db, query, characters, tokenizer, tokenizer) == []


def test_words_that_differ_in_one_byte_are_counted_apart(db):
    words = ["a" * i + "b" + "a" * (n - i) for n in range(70) for i in range(n + 1)]
    query = "SELECT e.* FROM curate.entries(curate.to_unigram(%s)) e"
    assert rows(db, query, " ".join(words * 2)) == [(word, 2) for word in sorted(words)]


@pytest.mark.parametrize("name", CORPORA)
def test_simple_equals_the_regular_expression_on_real_text(real, shared_data, name):
    query = f"SELECT id, md5(array_to_string(curate.words(text, 'simple'), ' ')) FROM {name}"
    assert dict(rows(real, query)) == {
        row["id"]: hashlib.md5(" ".join(reference.words(row["text"])).encode()).hexdigest()
        for row in records(shared_data, name)
    }


def test_translations_have_about_as_many_words_as_the_original(real):
    query = "SELECT topic, curate.total_words(curate.unigram_agg(text)) FROM ntrex GROUP BY 1"
    totals = dict(rows(real, query))
    assert len(totals) == 11
    for language, total in totals.items():
        assert 0.6 < total / totals["eng"] < 1.7, language


def test_text_hash_at_every_length_class(db):
    rng = random.Random(2)
    for length in [*range(260), 1023, 1024, 1025, 300_000]:
        text = "".join(rng.choices("ab é" if length % 2 else "abc", k=length))
        expected = uuid.UUID(xxhash.xxh3_128_hexdigest(text.encode()))
        assert value(db, "SELECT curate.text_hash(%s)", text) == expected
