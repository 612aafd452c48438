"""Chats and adapters, through the command."""

import json
import os

import pytest
import torch
from peft import AutoPeftModelForCausalLM
from safetensors.torch import load_file
from tokenizers import Tokenizer, pre_tokenizers
from transformers import AutoModelForCausalLM, AutoTokenizer

from pg_curate import CorpusDataset

LOSSES = "SELECT loss, tokens FROM losses WHERE run = %s AND step = %s ORDER BY id"


def answer_losses(model, folder, chats):
    """Sum the losses of each last turn, with Transformers alone."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    for chat in chats:
        asked = tokenizer.apply_chat_template(chat[:-1], add_generation_prompt=True)["input_ids"]
        ids = torch.tensor([tokenizer.apply_chat_template(chat)["input_ids"]])
        labels, count = ids.clone(), ids.shape[1] - len(asked)
        labels[0, : len(asked)] = -100
        yield pytest.approx((model(ids, labels=labels).loss.item() * count, count), rel=1e-4)


def test_only_the_assistant_counts_in_a_table_and_in_its_exports(db, chats, cli, chat_model_dir):
    model = AutoModelForCausalLM.from_pretrained(chat_model_dir)
    expected = list(answer_losses(model, chat_model_dir, chats))
    db.execute("SELECT curate.dedup('chats', 'single')")
    cli("export single c.jsonl")
    cli("export single c.parquet")
    for corpus in "chats", "single --pack", "c.jsonl", "c.parquet", "c.jsonl --chat messages":
        said = cli(f"score {corpus} --losses losses --model {chat_model_dir} --run '{corpus}'")
        assert "scored 6 answers" in said
        assert db.execute(LOSSES, [corpus, 0]).fetchall() == expected
    assert "scored 6 rows" in cli("score chats --no-chat --losses losses")


def test_a_table_may_mix_chats_and_text(db, chats, cli, chat_model_dir):
    db.execute("INSERT INTO chats (id, text) VALUES (99, 'And so on.')")
    cli(f"score chats --losses losses --model {chat_model_dir}")
    assert db.execute("SELECT id FROM losses WHERE correct IS NULL").fetchall() == [(99,)]


@pytest.mark.parametrize(
    ("turns", "message"),
    [
        ([("user", "Person")], "assistant"),
        ([("user", "Person"), ("narrator", "so on"), ("assistant", "Oslo")], "narrator"),
    ],
)
def test_a_bad_chat_fails_before_the_first_step(db, chats, cli, chat_model_dir, turns, message):
    meta = {"messages": [{"role": role, "content": content} for role, content in turns]}
    db.execute("INSERT INTO chats (id, text, meta) VALUES (99, 'Person', %s)", [json.dumps(meta)])
    said = cli(f"train chats --losses l --model {chat_model_dir} --steps 1 --save out", status=1)
    assert "row 99: " in said and message in said
    assert not os.path.exists("out")


def test_chats_need_a_template_and_go_with_no_option_for_plain_text(chats, cli):
    assert "template" in cli("score chats --losses losses", status=1)
    assert "add --no-chat" in cli("score chats --losses losses --find-facts", status=1)


def test_a_long_chat_keeps_its_start_and_is_counted(db, chats, cli, chat_model_dir):
    tokenizer = AutoTokenizer.from_pretrained(chat_model_dir)
    whole = [tokenizer.apply_chat_template(chat)["input_ids"] for chat in chats]
    length = min(map(len, whole))
    score = f"score chats --losses losses --model {chat_model_dir} --max-length"
    cut = sum(len(ids) > length for ids in whole)
    assert f"{cut} of 6 chats are cut to their first {length} tokens" in cli(f"{score} {length}")
    (batch,) = CorpusDataset("chats").loader(tokenizer, length, batch_size=6)
    assert batch.inputs["input_ids"].tolist() == [ids[:length] for ids in whole]
    assert "no chat reaches an assistant's turn" in cli(f"{score} 4", status=1)


def test_an_adapter_resumes_and_is_scored_probed_and_trained_further(
    db, chats, cli, chat_model_dir, at_step, tmp_path, monkeypatch
):
    def interrupt():
        raise KeyboardInterrupt

    train = f"train chats --losses losses --model {os.path.relpath(chat_model_dir)} --lora-rank 8"
    train += " --steps 60 --lr 0.02 --save-every 50 --batch-size 6"
    assert "6 right" in cli(f"{train} --save whole --run whole")
    at_step(55, interrupt)
    cli(f"{train} --save out", status=130)
    assert "resuming from step 50" in cli(f"{train} --save out")
    whole, resumed = (load_file(f"{name}/adapter_model.safetensors") for name in ("whole", "out"))
    torch.testing.assert_close(whole, resumed, rtol=0, atol=0)
    assert all("lora_" in name for name in whole)

    (tmp_path / "a/b").mkdir(parents=True)
    monkeypatch.chdir("a/b")
    model = AutoPeftModelForCausalLM.from_pretrained("../../out")
    cli("score chats --losses losses --model ../../out --run scored")
    cli("train chats --losses losses --model ../../out --run more --save more --steps 2 --lr 0.01")
    for run in "scored", "more":
        assert db.execute(LOSSES, [run, 0]).fetchall() == list(answer_losses(model, "more", chats))
    further = load_file("more/adapter_model.safetensors")
    assert not any(torch.equal(further[name], whole[name]) for name in whole)
    again = "train chats --losses losses --model more --save again --steps 1 --lora-rank 2"
    assert "an adapter of rank 8" in cli(again, status=1)

    asked = [{"question": q["content"], "answer": a["content"]} for q, a in chats]
    (tmp_path / "a/b/q.jsonl").write_text("\n".join(map(json.dumps, asked)))
    said = cli(f"probe q.jsonl --model ../../out --against {chat_model_dir}")
    assert said.splitlines()[-1].split()[:4] == ["all", "6", "100.0%", "0.0%"]


def test_score_and_tokens_follow_the_tokenizers_file(docs, cli, model, tokenizer, tmp_path):
    model.save_pretrained("split")
    tokenizer.save_pretrained("split")
    # With this class AutoTokenizer puts GPT-2's usual steps in place of those of the file.
    settings = {"tokenizer_class": "GPT2Tokenizer", "bos_token": "<s>", "eos_token": "<s>"}
    (tmp_path / "split/tokenizer_config.json").write_text(json.dumps(settings))
    own = Tokenizer.from_file("split/tokenizer.json")
    own.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(True), own.pre_tokenizer])
    own.save("split/tokenizer.json")
    texts = [text for (text,) in docs.execute("SELECT text FROM docs ORDER BY id")]
    expected = [len(own.encode(text).ids) for text in texts]
    assert expected != list(map(len, AutoTokenizer.from_pretrained("split")(texts).input_ids))
    cli("tokens docs --tokenizer split")
    cli("train docs --losses losses --model split --steps 1 --save out")
    cli("score docs --losses losses --model out")
    for step in 1, 2:
        assert [tokens for _, tokens in docs.execute(LOSSES, ["r", step])] == expected
    assert [count for (count,) in docs.execute("SELECT tokens FROM docs ORDER BY id")] == expected
