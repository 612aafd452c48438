"""CurateMixin with Transformers' Trainer and TRL's SFTTrainer, on tables and on exports."""

import re
from pathlib import Path

import pytest
import torch
from peft import LoraConfig
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

from pg_curate import CorpusDataset, CurateError, CurateMixin, CurateTrainer, LossWriter

datasets = pytest.importorskip("datasets")
trl = pytest.importorskip("trl")

STEP = {"output_dir": "out", "use_cpu": True, "report_to": [], "save_strategy": "no", "bf16": False}
STEP |= {"max_steps": 1, "optim": "sgd", "learning_rate": 0.1, "max_grad_norm": 0}
STEP |= {"disable_tqdm": True, "per_device_train_batch_size": 2, "gradient_accumulation_steps": 3}


class CurateSFT(CurateMixin, trl.SFTTrainer):
    pass


BOTH = pytest.mark.parametrize(
    ("kind", "settings"), [(CurateTrainer, TrainingArguments), (CurateSFT, trl.SFTConfig)]
)


@pytest.fixture
def load(chat_model_dir):
    return lambda: AutoModelForCausalLM.from_pretrained(chat_model_dir)


@pytest.fixture
def chatting(chat_model_dir):
    return AutoTokenizer.from_pretrained(chat_model_dir)


def opened(path):
    read = datasets.Dataset.from_json if path.endswith("l") else datasets.Dataset.from_parquet
    return read(path, cache_dir="cache", keep_in_memory=True)


@BOTH
def test_chats_train_as_their_labels_do(db, chats, cli, load, chatting, kind, settings):
    labelled = []
    for chat in chats:
        asked = chatting.apply_chat_template(chat[:-1], add_generation_prompt=True)["input_ids"]
        ids = chatting.apply_chat_template(chat)["input_ids"]
        labelled.append({"input_ids": ids, "labels": [-100] * len(asked) + ids[len(asked) :]})
    one_by_one = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 6}
    plain = Trainer(load(), TrainingArguments(**STEP | one_by_one), train_dataset=labelled)
    plain.train()
    cli("export chats c.jsonl")
    cli("export chats c.parquet")
    cli(f"export chats l.parquet --labels --tokenizer {chatting.name_or_path}")
    for data in CorpusDataset("chats"), *map(opened, ["c.jsonl", "c.parquet", "l.parquet"]):
        trainer = kind(load(), settings(**STEP), train_dataset=data, processing_class=chatting)
        trainer.train()
        torch.testing.assert_close(trainer.model.state_dict(), plain.model.state_dict())


@BOTH
def test_weights_hold_across_the_batches_of_a_step(load, chatting, kind, settings):
    texts = ["qxq", "xxq", "q", "qqqqq", "jq", "x"]
    records = [
        {"id": i, "text": text, "weighted_spans": [[0, 1]], "weights": [float(4**i)]}
        for i, text in enumerate(texts)
    ]
    expected, total = load(), 0
    for record in records:
        ids = torch.tensor([0, *chatting.encode(record["text"]), 0])
        logits = expected(ids[None]).logits[0, :-1]
        losses = torch.nn.functional.cross_entropy(logits, ids[1:], reduction="none")
        (losses[0] * record["weights"][0] + losses[1:].sum()).backward()
        total += record["weights"][0] + len(losses) - 1
    torch.optim.SGD(expected.parameters(), 0.1 / total).step()
    data = datasets.Dataset.from_list(records)
    trainer = kind(load(), settings(**STEP), train_dataset=data, processing_class=chatting)
    trainer.train()
    torch.testing.assert_close(trainer.model.state_dict(), expected.state_dict())


@BOTH
def test_masks_of_an_export_and_the_final_losses(docs, cli, load, chatting, kind, settings):
    docs.execute("DELETE FROM docs WHERE id > 6")
    cli("score docs --losses losses --find-facts")
    docs.execute("SELECT curate.prune('docs', 'losses', 'p', quantile => 0.5, method => 'head')")
    cli("export p p.parquet --find-facts")
    corpora = {"plain": "docs", "table": "p"}
    corpora = {run: CorpusDataset(name, find_facts=True) for run, name in corpora.items()}
    trained = {}
    for run, data in (corpora | {"export": opened("p.parquet")}).items():
        with LossWriter("losses", run) as writer:
            given = {"train_dataset": data, "eval_dataset": data, "processing_class": chatting}
            trainer = kind(load(), settings(**STEP), **given, loss_writer=writer)
            trainer.train()
        trained[run] = trainer.model.lm_head.weight, trainer.evaluate()["eval_loss"]
    torch.testing.assert_close(trained["table"], trained["export"], rtol=1e-5, atol=1e-5)
    assert not torch.allclose(trained["table"][0], trained["plain"][0])
    trainer.save_model("final")
    cli("score docs --losses losses --find-facts --model final --run scored")
    query = "SELECT facts, mean_loss FROM curate.runs('losses') WHERE run IN ('export', 'scored')"
    first, second = docs.execute(query)
    assert first == pytest.approx(second, rel=1e-5)


def test_sft_with_an_adapter_and_its_own_options(chats, load, chatting):
    settings = trl.SFTConfig(**STEP, packing=True, assistant_only_loss=True, max_length=50)
    given = {"train_dataset": CorpusDataset("chats"), "processing_class": chatting}
    trainer = CurateSFT(load(), settings, **given, peft_config=LoraConfig(r=2))
    trainer.train()
    assert all(w.any() for name, w in trainer.model.named_parameters() if "lora_B" in name)
    assert trainer.data_collator(list(given["train_dataset"]))["batch"].lengths[0] in range(30, 51)
    with pytest.raises(CurateError, match="unset loss_type"):
        CurateSFT(load(), trl.SFTConfig(**STEP, loss_type="dft"), **given)


def test_labels_cannot_be_streamed(load, chatting):
    data = datasets.Dataset.from_list([{"input_ids": [0, 1], "labels": [0, 1]}])
    given = {"train_dataset": data.to_iterable_dataset(), "processing_class": chatting}
    with pytest.raises(CurateError, match="without streaming"):
        CurateTrainer(load(), TrainingArguments(**STEP), **given)


def test_the_manuals_example(db, chats, load, chatting):
    db.execute("SELECT curate.create_loss_table('chats', 'losses')")
    manual = (Path(__file__).parents[3] / "docs/fine-tuning.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    exec(example, {"model": load(), "tokenizer": chatting, "config": trl.SFTConfig(**STEP)})
    assert db.execute("SELECT step, facts FROM curate.runs('losses')").fetchall() == [(1, 6)]
