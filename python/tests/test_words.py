"""The offline tokenizers find the same words as the extension."""

import gzip
import json
import random
import sys
import unicodedata

import pytest

from pg_curate import CurateError
from pg_curate.words import TOKENIZERS, words

AWKWARD = [
    *"aZ9_ \n-'.ßẞİǰΐςΣﬁﷺ㌀㈱Ａ１²½Ⅻ™…한국ㅠ्िहकًع",
    *"\u0301\u0323\u0345\u200c\u200d\u00ad\ufe0f\u3099\uff9e\u0f73\u1100\u1161\u11a8",
    *"ー〆々〇ｶか𠀀😀๑ำ่ๆ",
    *["北京", "天安门", "コンピュータ", "ひらがな", "ภาษาไทย", "ພາສາລາວ", "ភាសាខ្មែរ", "မြန်မာစာ"],
]

every_tokenizer = pytest.mark.parametrize("tokenizer", TOKENIZERS)


def assert_same_words(db, texts, tokenizer):
    query = "SELECT text, curate.words(text, %s) FROM unnest(%s::text[]) AS text"
    rows = db.execute(query, [tokenizer, texts], binary=True).fetchall()
    assert len(rows) == len(texts) > 0
    for text, expected in rows:
        assert words(text, tokenizer) == expected


@every_tokenizer
def test_real_text_in_many_scripts(db, shared_data, tokenizer):
    texts = []
    for corpus in ("ntrex", "xquad"):
        with gzip.open(shared_data / "corpora" / f"{corpus}.jsonl.gz") as lines:
            texts += [json.loads(line)["text"] for line in lines][::10]
    assert_same_words(db, texts, tokenizer)


@every_tokenizer
def test_random_mixtures_of_awkward_characters(db, tokenizer):
    rng = random.Random(1)
    texts = ["".join(rng.choices(AWKWARD, k=rng.randrange(25))) for _ in range(2000)]
    assert_same_words(db, texts, tokenizer)


@every_tokenizer
def test_each_character_that_every_unicode_version_has(db, tokenizer):
    # Ideographs and Hangul syllables are many and all alike.
    codes = [*range(1, 0x3500), *range(0xA000, 0xAD00), *range(0xF900, 0x20100)]
    known = [c for c in map(chr, codes) if unicodedata.ucd_3_2_0.category(c) != "Cn"]
    texts = [" ".join(f"{c}a{c}" for c in known[start::100]) for start in range(100)]
    assert_same_words(db, texts, tokenizer)


@every_tokenizer
def test_runs_past_the_extensions_limits(db, tokenizer):
    rng = random.Random(2)
    marks = ["a" + "".join(rng.choices("\u0301\u0323\u0327", k=n)) for n in (30, 31, 61, 200_000)]
    pieces = ["北京", "天安门", "大学", "我", "𠀀", "コンピュータ", "ภาษาไทย"]
    stretches = ["".join(rng.choices(pieces, k=5000)) for _ in range(3)]
    straddling = ["我" + "𠀀" * 3000, "中国" * 2048 + "a", "ก" + "\u0e48" * 5000 + "ก"]
    assert_same_words(db, marks + stretches + straddling, tokenizer)


def test_a_run_past_the_limit_is_cut_at_the_same_places(db):
    text = "ab，x" + "я" * 8_500_010 + "\u00a0c"
    query = "SELECT array_agg(length(word)) FROM unnest(curate.words(%s, 'simple')) word"
    (lengths,) = db.execute(query, [text]).fetchone()
    assert [len(word) for word in words(text, "simple")] == lengths == [2, 8_500_000, 11, 1]


def test_a_lone_surrogate_separates_words():
    assert words("a\ud800b 北京\udc00") == ["a", "b", "北京"]


def test_icu_is_asked_for_only_when_a_dictionary_is_needed(monkeypatch):
    monkeypatch.setitem(sys.modules, "icu4py.breakers", None)
    assert words("हिन्दी and 한국어") == ["हिन्दी", "and", "한국어"]
    assert words("北京大学", "simple") == ["北京大学"]
    with pytest.raises(CurateError, match=r"北京大学.*pip install 'pg_curate\[icu\]'"):
        words("at 北京大学")


def test_an_unknown_tokenizer_is_refused():
    with pytest.raises(CurateError, match='unknown tokenizer "Standard"; use one of standard, '):
        words("a", "Standard")
