"""The tokenizer that all commands share. These tests pass with either release of `tokenizers`."""

import json
import pickle
import random
from pathlib import Path

import numpy as np
import pytest

tokenizers = pytest.importorskip("tokenizers")

from pg_curate.errors import CurateError  # noqa: E402
from pg_curate.tokens import tokenizer as module  # noqa: E402
from pg_curate.tokens.tokenizer import Tokenizer  # noqa: E402

PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
ALPHABET = [*map(chr, PRINTABLE), *map(chr, range(0x100, 0x144))]
MERGES = ["t h", "th e", "Ġ the", "h e", "he n", "Ġ hen", "1 2", "Ġ Ġ"]
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
WORDS = ["the", "hen", "then", "12", "é", "e\u0301", "😀", "日本語", " ", "  ", "\n", ".", "<end>"]


def numbered(tokens):
    return {token: number for number, token in enumerate(tokens)}


def byte_pairs():
    vocabulary = numbered([*ALPHABET, *(merge.replace(" ", "") for merge in MERGES)])
    model = {"type": "BPE", "vocab": vocabulary, "merges": MERGES}
    return {"model": model, "pre_tokenizer": BYTE_LEVEL, "decoder": BYTE_LEVEL}


def sentence_pieces():
    """As Llama 2's, which starts every text with a space, and spells what it lacks in bytes."""
    merges = ["t h", "th e", "▁ the", "▁ ▁"]
    pieces = [*"▁then.12", *(merge.replace(" ", "") for merge in merges)]
    vocabulary = numbered([*(f"<0x{byte:02X}>" for byte in range(256)), *pieces])
    steps = [
        {"type": "Prepend", "prepend": "▁"},
        {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
    ]
    return {
        "model": {"type": "BPE", "vocab": vocabulary, "merges": merges, "byte_fallback": True},
        "normalizer": {"type": "Sequence", "normalizers": steps},
    }


KINDS = {
    "bytes": byte_pairs(),
    "composed": byte_pairs() | {"normalizer": {"type": "NFC"}},
    "pieces": sentence_pieces(),
}


@pytest.fixture
def model(tmp_path):
    def model(parts=KINDS["bytes"], config=None, **settings):
        if parts:
            file = {"version": "1.0", "added_tokens": []} | parts
            (tmp_path / "tokenizer.json").write_text(json.dumps(file))
        settings = {"eos_token": "<end>"} | settings
        (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
        (tmp_path / "config.json").write_text(json.dumps(config or {}))
        return Tokenizer(str(tmp_path))

    return model


def texts(seed, count, longest):
    rng = random.Random(seed)
    return ["".join(rng.choices(WORDS, k=rng.randrange(longest))) for _ in range(count)]


def spelled(tokenizer, text, **framing):
    return list(map(tokenizer.token_of, tokenizer.encode([text], **framing)[0].ids))


def test_tokens_that_only_the_settings_add(model):
    added = {"300": {"content": "<b>", "special": True}, "299": {"content": "<a>"}}
    tokenizer = model(added_tokens_decoder=added, additional_special_tokens=["<c>"])
    assert spelled(tokenizer, "<a>the<b><c><end>") == ["<a>", "the", "<b>", "<c>", "<end>"]
    assert [tokenizer.id_of(token) for token in ("<a>", "<b>")] == [264, 265]


def test_a_vocabulary_with_merges_and_no_tokenizer_json(model, tmp_path):
    (tmp_path / "vocab.json").write_text(json.dumps(KINDS["bytes"]["model"]["vocab"]))
    (tmp_path / "merges.txt").write_text("\ufeff#version: 0.2\r\n" + " \r\n".join(MERGES))
    tokenizer = model(None, tokenizer_class="GPT2Tokenizer")
    assert spelled(tokenizer, "the hen.<end>") == ["the", "Ġhen", ".", "<end>"]
    (tmp_path / "merges.txt").write_text("")
    with pytest.raises(CurateError, match="is empty"):
        model(None)


def test_an_end_token_from_another_vocabulary_is_refused(model):
    stale = model(config={"eos_token_id": 88}, eos_token=None, pad_token="<pad>")
    with pytest.raises(
        CurateError, match=r"88 in config.json, .* --end-token, such as one of <pad>"
    ):
        stale.require_end()
    assert model(config={"eos_token_id": 264}, eos_token=None, pad_token="<pad>").end_id == 264


def test_the_start_token_is_the_one_that_the_tokenizer_adds(model):
    assert model(bos_token="<s>").start_id is None
    assert (tokenizer := model(bos_token="<s>", add_bos_token=True)).start_id == tokenizer.id_of(
        "<s>"
    )
    text = {"Sequence": {"id": "A", "type_id": 0}}
    processor = {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "!", "type_id": 0}}, text],
        "pair": [text, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": {"!": {"id": "!", "ids": [0], "tokens": ["!"]}},
    }
    tokenizer = model(KINDS["bytes"] | {"post_processor": processor})
    assert (tokenizer.start_id, spelled(tokenizer, "the")) == (0, ["the"])


@pytest.mark.parametrize(
    ("text", "tokens", "body"),
    [
        ("the", "<s> the <end>", (1, 2)),
        ("", "<s> <end>", (1, 1)),
        ("<s>the<end>", "<s> the <end>", (1, 2)),
        ("the<end>\n", "<s> the <end> Ċ", (1, 2)),
        ("the<end>.", "<s> the <end> . <end>", (1, 4)),
    ],
)
def test_start_and_end_tokens_come_once(model, text, tokens, body):
    tokenizer = model(bos_token="<s>")
    framing = {"start": tokenizer.bos_id, "end": tokenizer.end_id}
    assert spelled(tokenizer, text, **framing) == tokens.split()
    (found,) = tokenizer.encode([text], offsets=True, **framing)
    assert (found.body, len(found.offsets)) == (body, body[1] - body[0])


@pytest.mark.parametrize("kind", KINDS)
def test_a_span_has_its_own_tokens(model, kind):
    tokenizer = model(KINDS[kind])
    for before in texts(1, 100, 12):
        text = f"{before}.the😀.e\u0301"
        (found,) = tokenizer.encode([text], offsets=True)
        [(first, last)] = found.ranges([(len(before) + 1, len(before) + 5)])
        assert tokenizer.token_of(found.ids[first]) == "the"
        assert (last - first, tokenizer.token_of(found.ids[last])) == (5, ".")


@pytest.mark.skipif(hasattr(tokenizers.Tokenizer, "compile"), reason="compares with its offsets")
@pytest.mark.parametrize("kind", KINDS)
def test_offsets_by_spelling_are_the_librarys(model, kind):
    tokenizer = model(KINDS[kind])
    for text in texts(2, 200, 60):
        (found,) = tokenizer.encode([text], offsets=True)
        ours = tokenizer._library.spelling.offsets(text, found.ids)
        # The library gives a space that the tokenizer adds the place of the next character.
        is_real = [tokenizer.token_of(number).strip("▁") != "" for number in found.ids]
        assert np.array_equal(ours[is_real], found.offsets[is_real])


def test_a_rewritten_text_gets_no_wrong_offsets(model):
    replace = {"type": "Replace", "pattern": {"String": "12"}, "content": "twelve"}
    tokenizer = model(KINDS["bytes"] | {"normalizer": replace})
    with pytest.raises(CurateError, match="cannot tell which tokens stand for '12 hens'"):
        tokenizer._library.spelling.offsets("a 12 hens", tokenizer.encode(["a 12 hens"])[0].ids)


@pytest.mark.parametrize("kind", KINDS)
def test_a_long_text_has_the_same_tokens_in_pieces(model, monkeypatch, kind):
    tokenizer = model(KINDS[kind])
    long = [*texts(3, 4, 8000), "日本語" * 900]
    whole = tokenizer.encode(long, offsets=True)
    monkeypatch.setattr(module, "_PIECE_CHARS", 300)
    for expected, found in zip(whole, tokenizer.encode(long, offsets=True), strict=True):
        assert np.array_equal(found.ids, expected.ids)
        assert np.array_equal(found.offsets, expected.offsets)


def test_saving_and_pickling_keep_the_ids(model, tmp_path):
    tokenizer = model(additional_special_tokens=["<c>"], chat_template="{{ 1 }}")
    tokenizer.save(tmp_path / "saved")
    for other in Tokenizer(str(tmp_path / "saved")), pickle.loads(pickle.dumps(tokenizer)):
        assert spelled(other, "<c>the", end=other.end_id) == ["<c>", "the", "<end>"]
        assert other.get_vocab() == tokenizer.get_vocab()
        assert other.templates


def test_transformers_gives_a_saved_tokenizer_the_files_ids(model, tmp_path):
    transformers = pytest.importorskip("transformers")
    steps = [{"type": "Digits", "individual_digits": True}, BYTE_LEVEL]
    parts = KINDS["bytes"] | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}
    tokenizer = model(parts, {"model_type": "llama"}, tokenizer_class="GPT2Tokenizer")
    assert spelled(tokenizer, "12") == ["1", "2"]
    tokenizer.save(tmp_path)
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert theirs.tokenize("12<end>") == ["1", "2", "<end>"]
    ours = Tokenizer.from_transformers(theirs)
    assert spelled(ours, "12", end=ours.end_id) == ["1", "2", "<end>"]


def test_files_that_are_not_what_they_are_called(model, tmp_path):
    model()
    Path(tmp_path, "tokenizer_config.json").write_text("[1")
    with pytest.raises(CurateError, match="is not a JSON object"):
        Tokenizer(str(tmp_path))
    with pytest.raises(CurateError, match=r"is not a tokenizer\.json"):
        model({"model": {"type": "Other"}})
