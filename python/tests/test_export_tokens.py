"""What tokens and exports of tokens make of chats, markup, masks and weights."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from support import small_tokenizer

MODEL = ("--tokenizer", "model")
LABELS = ("a.parquet", *MODEL, "--labels")
CHATS = [
    {
        "id": 1,
        "messages": [
            {"role": "user", "content": "plants need"},
            {"role": "assistant", "content": "light"},
        ],
    },
    {
        "id": 2,
        "conversations": [{"from": "human", "value": "alpha"}, {"from": "gpt", "value": "beta"}],
    },
]
FIRST = "<|start|>user\nplants need<|end|>\n<|start|>assistant\nlight<|end|>\n"


@pytest.fixture
def decode(command):
    tokenizer = small_tokenizer.save(template=small_tokenizer.CHATML)
    return lambda ids: tokenizer.decode(list(ids), skip_special_tokens=False)


@pytest.fixture
def chats(command, write):
    command("load", "docs", *(write(f"{chat['id']}.jsonl", [chat]) for chat in CHATS))


def rows():
    return pq.read_table("a.parquet").to_pylist()


def learned(decode):
    return [decode(label for label in row["labels"] if label != -100) for row in rows()]


def test_loaded_chats_are_rendered_by_default(command, db, table, chats, decode):
    db.execute("INSERT INTO docs VALUES (3, 'gamma', '{}'); SELECT curate.dedup('docs', 'single')")
    assert "1 row had no chat" in command("export", "single", *LABELS)
    assert decode(rows()[0]["input_ids"]) == FIRST
    assert learned(decode) == ["light<|end|>\n", "beta<|end|>\n", "<|start|>gamma<|end|>"]
    assert all(row["weights"] == [n != -100 for n in row["labels"]] for row in rows())

    assert "trains on every turn" in command("export", "single", "a.bin", *MODEL)
    for name, kind, column in ("a.bin", "<u2", "input_ids"), ("a_loss_mask.bin", "u1", "weights"):
        assert list(np.fromfile(name, kind)) == [n for row in rows() for n in row[column]]
    command("tokens", "docs", *MODEL)
    assert table(columns="id, tokens")[:2] == [(r["id"], len(r["input_ids"])) for r in rows()[:2]]

    command("export", "single", *LABELS, "--no-chat")
    assert learned(decode)[0] == "<|start|>plants need light<|end|>"


def test_datasets_opens_labels_that_jobs_wrote(command, chats, decode, tmp_path):
    datasets = pytest.importorskip("datasets")
    assert "as 50 tokens" in command("export", "docs", "out/a.parquet", *LABELS[1:], "--jobs", 2)
    opened = datasets.load_dataset(str(tmp_path / "out"), cache_dir=str(tmp_path / "cache"))[
        "train"
    ]
    assert opened.column_names == ["id", "text_hash", "input_ids", "labels", "weights"]
    assert (list(opened["id"]), decode(opened[0]["input_ids"])) == ([1, 2], FIRST)


def test_trainers_that_know_nothing_of_us_get_the_labels(command, chats, decode, tmp_path):
    trl, datasets, transformers = map(pytest.importorskip, ("trl", "datasets", "transformers"))
    command("export", "docs", *LABELS)
    data = datasets.Dataset.from_parquet("a.parquet", cache_dir=str(tmp_path / "cache"))
    tokenizer = transformers.AutoTokenizer.from_pretrained("model", pad_token="<|end|>")
    config = transformers.GPT2Config(vocab_size=len(tokenizer), n_embd=2, n_layer=1, n_head=1)
    settings = trl.SFTConfig("run", use_cpu=True, bf16=False)
    for kind, collator in [
        (trl.SFTTrainer, None),
        (transformers.Trainer, transformers.DataCollatorForSeq2Seq(tokenizer)),
    ]:
        model = transformers.GPT2LMHeadModel(config)
        trainer = kind(model, settings, collator, data, processing_class=tokenizer)
        (batch,) = trainer.get_train_dataloader()
        found = sorted(decode(labels[labels != -100].tolist()) for labels in batch["labels"])
        assert found == ["beta<|end|>\n", "light<|end|>\n"]


@pytest.mark.parametrize("column", ["dialogue", "meta"])
def test_a_chat_in_a_field_of_ones_own(command, db, decode, column):
    turns = CHATS[0]["messages"]
    db.execute(f"CREATE TABLE docs (id integer, text text, {column} jsonb)")
    value = json.dumps({"dialogue": turns} if column == "meta" else turns)
    db.execute("INSERT INTO docs VALUES (1, 'gamma', %s)", [value])
    assert "--chat FIELD names another" in command.fails("export", "docs", *LABELS, "--chat")
    command("export", "docs", *LABELS, "--chat", "dialogue")
    assert learned(decode) == ["light<|end|>\n"]
    db.execute("INSERT INTO docs VALUES (2, 'beta')")
    error = command.fails("export", "docs", *LABELS, "--chat", "dialogue")
    assert 'id 2 as a chat: it has no chat in "dialogue"' in error


def test_chats_that_cannot_be_labelled(command, db, table, chats, decode):
    small_tokenizer.save("base")
    for arguments in ("export", "docs", "a.bin"), ("tokens", "docs"):
        assert "no chat template" in command.fails(*arguments, "--tokenizer", "base")
    db.execute("""UPDATE docs SET meta = meta #- '{conversations,1}'""")
    assert "id 2 as a chat: it has no turn of" in command.fails("export", "docs", *LABELS)
    db.execute("""UPDATE docs SET meta = meta #- '{conversations,0,from}'""")
    assert "1 chat got no count; of the first, turn 1" in command("tokens", "docs", *MODEL)
    assert [tokens is None for _, tokens in table(columns="id, tokens")] == [False, True]
    assert not Path("a.parquet").exists()


def test_lines_that_a_step_removed_do_not_come_back(command, db, write, decode):
    turns = [{"role": "assistant", "content": "plants need light\nalpha beta gamma"}]
    command("load", "docs", write("a.jsonl", [{"messages": turns}]))
    db.execute("""CREATE TABLE target AS SELECT 'plants need light' AS text;
                  SELECT curate.uce_filter('docs', 'target', 'cut', keep => 0.5, unit => 'line')""")
    assert "cut removed lines from chats" in command.fails("export", "cut", *LABELS)
    command("export", "cut", *LABELS, "--no-chat")
    assert "gamma" not in learned(decode)[0]


def test_what_redact_replaced_does_not_come_back(command, db, write, decode):
    turns = [{"role": "assistant", "content": "Ask Ada Ek at ada.ek@fastmail.se"}]
    command("load", "docs", write("a.jsonl", [{"messages": turns}]))
    db.execute("""ALTER TABLE docs ADD turns jsonb; UPDATE docs SET turns = meta -> 'messages';
                  SELECT curate.redact('docs', 'safe', patterns => '{"name": "Ada Ek"}')""")
    command("export", "safe", *LABELS)
    (text,) = db.execute("SELECT text FROM safe").fetchone()
    assert learned(decode) == [f"{text}<|end|>\n"]
    assert "ada" not in (text + Path("a_parquet.manifest").read_text()).lower()
    assert 'but not in "turns"' in command.fails("export", "safe", *LABELS, "--chat", "turns")


@pytest.mark.parametrize("name", ["weighed", "again"])
def test_weights_reach_every_format(command, db, decode, name):
    db.execute("""
        CREATE TABLE docs AS SELECT id, 'é😀 plants ' || id AS text FROM generate_series(0, 99) id;
        SELECT curate.create_loss_table('docs', 'losses');
        INSERT INTO losses (run, step, id, span, loss, tokens, correct)
        SELECT 'r', 1, id, '[3,9)', id, 1, id < 10 FROM docs WHERE id < 99;
        SELECT curate.focus('docs', 'losses', 'weighed')""")
    weights = dict(db.execute("SELECT id::integer, weight FROM curate.loss_weights('weighed')"))
    assert len(set(weights.values())) > 1
    command("export", "weighed", "text.parquet")
    written = pq.read_table("text.parquet").to_pylist()
    assert [(row["weighted_spans"], row["weights"]) for row in written] == [
        ([[3, 9]], [weights[key]]) if key in weights else ([], []) for key in range(100)
    ]
    command("load", "again", "text.parquet")

    assert "unless it has CurateMixin" in command("export", name, *LABELS)
    for row in rows():
        heavy = [(n, w) for n, w in zip(row["input_ids"], row["weights"], strict=True) if w != 1]
        expected = ("plants", {weights[row["id"]]}) if row["id"] in weights else ("", set())
        assert (decode(n for n, _ in heavy).strip(), {w for _, w in heavy}) == expected
    assert "id 0 has weighted spans" in command.fails("export", name, "a.bin", *MODEL)
    command("export", name, "a.bin", *MODEL, "--loss-mask")
    assert list(np.fromfile("a_loss_weights.bin", "<f4")) == [
        w for r in rows() for w in r["weights"]
    ]


def test_markup_is_no_part_of_the_tokens(command, db, table, decode):
    text = "plants need [dblookup('plants', 'need') -> light] light"
    db.execute("CREATE TABLE docs (id integer, text text, masked_spans int4multirange)")
    db.execute("INSERT INTO docs VALUES (1, %s, %s)", [text, f"{{[{len(text) - 5},{len(text)})}}"])
    assert "markup of facts was taken out of 1 row" in command("export", "docs", *LABELS)
    assert decode(rows()[0]["input_ids"]) == "<|start|>plants need light<|end|>"
    assert "light" not in learned(decode)[0]
    command("tokens", "docs", *MODEL)
    assert table(columns="tokens") == [(len(rows()[0]["input_ids"]) - 2,)]


def test_a_column_that_a_step_only_judged_is_not_the_text(command, db, decode):
    db.execute("""CREATE TABLE docs AS SELECT 1 AS id, 'light' AS text, 'alpha' AS url;
                  SELECT curate.dedup('docs', 'single', text_column => 'url')""")
    assert "--text-column url" in command("export", "single", *LABELS)
    assert learned(decode) == ["<|start|>light<|end|>"]


def test_unknown_tokens_are_counted(command, db, write):
    model = {"type": "WordLevel", "vocab": {"<unk>": 0, "light": 1}, "unk_token": "<unk>"}
    write(
        "model/tokenizer.json",
        json.dumps({"model": model, "pre_tokenizer": {"type": "Whitespace"}}),
    )
    write("model/tokenizer_config.json", '{"eos_token": "</s>"}')
    db.execute("CREATE TABLE docs AS SELECT 1 AS id, 'light свет 光' AS text")
    assert "2 of 4 tokens (50.0%) are <unk>" in command("export", "docs", "a.bin", *MODEL)
    assert "2 of 3 tokens" in command("tokens", "docs", *MODEL)


def test_copies_come_with_a_warning_of_megatrons_split(command, db, decode):
    db.execute("""CREATE TABLE docs AS SELECT id, 'light' AS text FROM generate_series(1, 4) id;
                  SELECT curate.sample('docs', 'more', keep => 2, max_copies => 2)""")
    assert "--split would validate on copies" in command("export", "more", "a.bin", *MODEL)
    assert "--split" not in command("export", "docs", "a.bin", *MODEL)
