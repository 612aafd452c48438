"""Right answers, rows with an answer, and weights."""

import json
import random

import pytest
import torch
from transformers import AutoModelForCausalLM

from pg_curate import CorpusDataset, CurateError
from pg_curate.training import Collator, Row, network


def greedy(model, ids, count):
    ids = torch.tensor([ids])
    return model.generate(ids, max_new_tokens=count, do_sample=False, eos_token_id=-1)[0].tolist()


def test_an_answer_is_right_if_greedy_decoding_gives_it(docs, cli, tokenizer, reference):
    docs.execute(r"UPDATE docs SET text = regexp_replace(text, '\..*', '')")
    cli("train docs --answer-after ' in' --losses losses --save out --steps 40 --lr 0.02")
    model = AutoModelForCausalLM.from_pretrained("out")
    query = "SELECT text, correct, loss, tokens FROM losses JOIN docs USING (id) WHERE step = 40"
    rows = docs.execute(query).fetchall()
    for text, correct, loss, tokens in rows:
        question = text[: text.index(" in") + 3]
        asked, whole = ([0, *tokenizer.encode(each)] for each in (question, text))
        assert correct == (greedy(model, asked, len(whole) - len(asked)) == whole)
        expected = reference(model, tokenizer, text)[0] - reference(model, tokenizer, question)[0]
        assert (loss, tokens) == (pytest.approx(expected, abs=1e-3), len(whole) - len(asked))
    assert {correct for _, correct, _, _ in rows} == {True, False}


@pytest.mark.parametrize("kind", ["llama", "granite"])
@pytest.mark.parametrize("pack", [False, True])
def test_first_choices_through_chunks_pieces_and_packing(tiny, tokenizer, monkeypatch, kind, pack):
    model = tiny(kind, **({"logits_scaling": 3.0} if kind == "granite" else {}))
    model.lm_head.bias = torch.nn.Parameter(torch.zeros(len(tokenizer)))
    model.lm_head.bias.data[tokenizer.encode("x")] = 100
    monkeypatch.setattr(network, "_CHUNK_LOGITS", 3 * len(tokenizer))
    rng = random.Random(0)
    texts = ["".join(rng.choices("xxxq", k=size)) for size in (2, 4, 6, 30)]
    rows = [Row(t, t, b"", [(i, i + 2) for i in range(0, len(t), 2)]) for t in texts]
    batch = Collator(tokenizer, 9, facts=True, pack=pack)(rows)
    batch.token_losses(model)
    expected = [text[a:b] == "xx" for text, (a, b) in zip(batch.ids, batch.spans, strict=True)]
    assert batch.correct().tolist() == expected
    assert len(expected) == 21 > sum(expected) > 0


def test_a_whole_row_is_neither_right_nor_wrong(marked_docs, cli):
    cli("score docs --losses losses --run facts")
    cli("score docs --losses losses --run rows --no-facts")
    counts = marked_docs.execute("SELECT run, count(correct) FROM losses GROUP BY 1")
    assert dict(counts) == {"facts": 46, "rows": 0}


def test_only_the_answer_and_the_end_are_trained_on(tokenizer, tmp_path):
    text = "q=<|start_of_fact|>w<|end_of_fact|>=xx"
    (tmp_path / "a.jsonl").write_text(json.dumps({"id": 1, "text": text}))
    (batch,) = CorpusDataset("a.jsonl", answer_after="=").loader(tokenizer)
    assert batch.weights().tolist() == [[0, 0, 0, 0, 0, 1, 1, 1]]
    assert batch.labels.tolist() == [[-100] * 5 + tokenizer.encode("xx") + [0]]
    assert batch.tokens == [2]


def test_a_long_question_keeps_the_end_that_leads_to_its_answer(tokenizer):
    batch = Collator(tokenizer, 8)([Row(1, "q" * 20 + "jw=xx", b"", answer_start=23)])
    assert tokenizer.batch_decode(batch.inputs["input_ids"]) == ["<s>qjw=xx<s>"]


@pytest.mark.parametrize("pack", [False, True])
@pytest.mark.parametrize("facts", [False, True])
def test_each_token_has_the_weight_of_its_span(tokenizer, pack, facts):
    rng = random.Random(0)
    for _ in range(30):
        texts = ["".join(rng.choices("qxj", k=rng.randint(1, 30))) for _ in range(4)]
        weight = {"q": 1, "x": 4, "j": 0.5, "<s>": 1}
        rows = []
        for text in texts:
            spans = [(i, i + 1) for i, letter in enumerate(text) if letter != "q"]
            weights = [weight[text[start]] for start, _ in spans]
            rows.append(Row(text, text, b"", spans, weighted_spans=spans, weights=weights))
        batch = Collator(tokenizer, rng.randint(2, 12), facts=facts, pack=pack)(rows)
        labelled = batch.labels != -100
        letters = tokenizer.convert_ids_to_tokens(batch.labels[labelled].tolist())
        assert len(letters) == sum(map(len, texts)) + 4
        assert batch.weights()[labelled].tolist() == [weight[letter] for letter in letters]
        assert not batch.weights()[~labelled].any()


def test_weights_of_a_file_follow_their_spans_and_are_checked(tmp_path):
    def read(weights):
        record = {"id": 7, "text": "abc", "weighted_spans": [[2, 3], [0, 1]], "weights": weights}
        (tmp_path / "w.jsonl").write_text(json.dumps(record))
        return CorpusDataset("w.jsonl")[0]

    assert (read([2, 3]).weighted_spans, read([2, 3]).weights) == ([(0, 1), (2, 3)], [3, 2])
    for bad in [2], None, [2, -1], [2, "3"]:
        with pytest.raises(CurateError, match=r"row 7: .*weights"):
            read(bad)
