"""The classes in a user's own loop, and in Hugging Face's Trainer."""

import copy
import re
from pathlib import Path

import pytest
import torch
from torch.utils.data import SequentialSampler
from transformers import Trainer, TrainingArguments

from pg_curate import CorpusDataset, CurateError, CurateTrainer, LossWriter, OnlineSelector

MANUAL = Path(__file__).parents[3] / "docs/training.md"


def settings(**options):
    common = {"output_dir": "out", "use_cpu": True, "report_to": [], "save_strategy": "no"}
    return TrainingArguments(**common | {"disable_tqdm": True} | options)


def without_dropout(model):
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    return model


def run_example(model, tokenizer):
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    (example,) = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    exec(example, {"model": model, "tokenizer": tokenizer, "optimizer": optimizer})


def test_the_manuals_example_with_distilgpt2(docs, distilgpt2, reference, texts):
    model, tokenizer = distilgpt2
    without_dropout(model)
    docs.execute("DELETE FROM docs WHERE id > 4")
    expected = [(key, *reference(model, tokenizer, texts[key])) for key in range(1, 5)]
    before = model.transformer.ln_f.bias.clone()
    run_example(model, tokenizer)
    found = docs.execute(
        "SELECT id, loss, tokens FROM losses WHERE step = 0 ORDER BY id"
    ).fetchall()
    assert found == [pytest.approx(row, rel=1e-4) for row in expected]
    assert not torch.equal(model.transformer.ln_f.bias, before)


def test_without_pruning_it_trains_as_trainer_does(docs, model, tokenizer, texts, monkeypatch):
    plain = copy.deepcopy(without_dropout(model))
    options = {"max_steps": 2, "optim": "sgd", "learning_rate": 0.1, "max_grad_norm": 0}
    monkeypatch.setattr(Trainer, "_get_train_sampler", lambda _, data: SequentialSampler(data))
    encoded = [[0, *tokenizer.encode(text), 0] for text in texts.values()]
    Trainer(
        plain,
        settings(per_device_train_batch_size=1, gradient_accumulation_steps=6, **options),
        train_dataset=[{"input_ids": ids, "labels": [-100, *ids[1:]]} for ids in encoded],
    ).train()
    with LossWriter("losses", "r") as writer:
        CurateTrainer(
            model,
            settings(per_device_train_batch_size=3, gradient_accumulation_steps=2, **options),
            train_dataset=CorpusDataset("docs"),
            processing_class=tokenizer,
            loss_writer=writer,
        ).train()
    torch.testing.assert_close(model.state_dict(), plain.state_dict())
    recorded = docs.execute("SELECT step, id FROM losses WHERE step < 2 ORDER BY id").fetchall()
    assert recorded == [(i // 6, i + 1) for i in range(12)]


def test_the_selector_prunes_training_but_not_evaluation(docs, model, tokenizer, texts, reference):
    data = CorpusDataset("docs")
    with LossWriter("losses", "r") as writer:
        trainer = CurateTrainer(
            without_dropout(model),
            settings(max_steps=1, learning_rate=0, per_device_train_batch_size=23),
            train_dataset=data,
            processing_class=tokenizer,
            loss_writer=writer,
            selector=OnlineSelector(0, "head"),
        )
        trained = trainer.train().training_loss
        evaluated = trainer.evaluate(torch.utils.data.Subset(data, range(8)))["eval_loss"]

    def mean_loss(keys):
        parts = [reference(model, tokenizer, texts[key] + "<s>") for key in keys]
        return sum(loss for loss, _ in parts) / sum(tokens for _, tokens in parts)

    ranked = [key for (key,) in docs.execute("SELECT id FROM losses WHERE step = 0 ORDER BY loss")]
    assert len(ranked) == 23
    assert trained == pytest.approx(mean_loss(ranked[:1]), rel=1e-4)
    assert evaluated == pytest.approx(mean_loss(range(1, 9)), rel=1e-4)


def test_a_resumed_trainer_repeats_no_loss(marked_docs, model, tokenizer):
    found = []
    for checkpoint in (None, "out/checkpoint-2"):
        with LossWriter("losses", "r") as writer:
            CurateTrainer(
                copy.deepcopy(model),
                settings(
                    max_steps=5, save_strategy="steps", save_steps=2, dataloader_num_workers=1
                ),
                train_dataset=CorpusDataset("docs"),
                processing_class=tokenizer,
                loss_writer=writer,
                selector=OnlineSelector(0.5),
            ).train(checkpoint)
        found.append(marked_docs.execute("SELECT * FROM losses ORDER BY step, id, span").fetchall())
    assert len(found[0]) == 2 * (23 + 16 + 23)
    assert found[0] == found[1]


def test_trainer_says_what_it_lacks(model, tokenizer):
    with pytest.raises(CurateError, match="processing_class"):
        CurateTrainer(model, settings())
    with pytest.raises(CurateError, match="CorpusDataset"):
        CurateTrainer(model, settings(), train_dataset=[{}], processing_class=tokenizer)


def test_a_second_trainer_goes_on_after_the_first_even_if_resumed(docs, model, tokenizer):
    for checkpoint in (None, None, "out/checkpoint-1"):
        with LossWriter("losses", "r") as writer:
            CurateTrainer(
                copy.deepcopy(model),
                settings(max_steps=2, save_strategy="steps", save_steps=1),
                train_dataset=CorpusDataset("docs"),
                processing_class=tokenizer,
                loss_writer=writer,
            ).train(checkpoint)
    counts = dict(docs.execute("SELECT step, count(*) FROM losses GROUP BY 1"))
    assert counts == {0: 8, 1: 8, 2: 23, 3: 8, 4: 8, 5: 23}
    starts = docs.execute("SELECT first_step, model FROM losses_runs ORDER BY 1").fetchall()
    assert starts == [(0, model.name_or_path), (3, model.name_or_path)]


def test_the_manuals_example_with_a_short_context(docs, model, tokenizer):
    docs.execute("UPDATE docs SET text = repeat('x', 200) WHERE id = 1")
    run_example(model, tokenizer)
    assert docs.execute("SELECT max(tokens), count(*) FROM losses").fetchone() == (200, 23)
