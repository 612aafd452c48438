"""How much recording losses, weights and CurateMixin slow a training step."""

import contextlib
import io
import logging
import tempfile
import time
import warnings
from collections.abc import Callable
from itertools import pairwise
from statistics import median
from typing import Any

import datasets
import torch
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForLanguageModeling,
    GPT2Config,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)
from trl import SFTConfig, SFTTrainer

from bench.common import Result, Server, load_table, print_results, read_rows, scalar, start_server
from pg_curate import CorpusDataset, CurateMixin, CurateTrainer, LossWriter
from pg_curate.training import Batch, Collator

PRETRAINED = "distilbert/distilgpt2"
ROWS_A_STEP = 16
TRAINER_STEPS = 5


class CurateSFTTrainer(CurateMixin, SFTTrainer):
    """TRL's trainer with the mixin."""


def new_model(tokenizer: Any, width: int, layers: int) -> Any:
    special = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    sizes = {"vocab_size": len(tokenizer), "n_embd": width, "n_layer": layers, "n_head": 4}
    return AutoModelForCausalLM.from_config(GPT2Config(**sizes, **special))


def small_model(texts: list[str], tokenizer: Any) -> tuple[Any, Any]:
    """Make a model whose steps are so short that other work has little to hide behind."""
    small = tokenizer.train_new_from_iterator(texts, 1000, show_progress=False)
    return new_model(small, 32, 1), small


def compare(
    what: str, ours: Callable[[], float], plain: Callable[[], float], seconds: float, goal: float
) -> Result:
    """Run two timers of a step in turns, for about `seconds` after a first turn of each."""
    ours(), plain()
    pairs: list[tuple[float, float]] = []
    end = time.perf_counter() + seconds
    while not pairs or time.perf_counter() < end:
        first, second = (timer() for timer in ((plain, ours) if len(pairs) % 2 else (ours, plain)))
        pairs.append((second, first) if len(pairs) % 2 else (first, second))
    on, off = (1000 * median(times) for times in zip(*pairs, strict=True))
    measured = f"{on:.1f} ms a step against {off:.1f} ms, {len(pairs)} pairs"
    return Result(what, measured, median(a / b for a, b in pairs), at_most=goal, style="{:.3f}×")


def own_loop(server: Server, name: str, model: Any, tokenizer: Any, seconds: float) -> list[Result]:
    """Time the same steps with and without recording, and with and without weights."""
    data = CorpusDataset("facts", dsn=server.dsn, find_facts=True)
    rows = [data[index] for index in range(ROWS_A_STEP)]
    weighted = [r._replace(weighted_spans=r.spans, weights=[4.0] * len(r.spans)) for r in rows]
    collate = Collator(tokenizer, facts=True)
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-5, fused=True)
    steps = 0

    def block(make: Callable[[], Batch], writer: LossWriter | None = None) -> float:
        nonlocal steps
        start = time.perf_counter()
        for _ in range(3):
            batch = make()
            losses = batch.token_losses(model, choices=bool(writer))
            if writer:
                writer.record(steps, batch, losses)
                steps += 1
            batch.loss(losses).backward()
            optimizer.step()
            optimizer.zero_grad()
        if writer:
            # Waiting for the commit charges all of recording to this block, and none to the next.
            writer.flush()
        return (time.perf_counter() - start) / 3

    def plain() -> float:
        return block(lambda: collate(rows))

    with LossWriter("losses", name, dsn=server.dsn) as writer:
        timers = {
            "recording": (lambda: block(lambda: collate(rows), writer), 1.03),
            "weights": (lambda: block(lambda: collate(weighted)), 1.02),
        }
        results = [
            compare(f"{what}, {name}", timer, plain, seconds, goal)
            for what, (timer, goal) in timers.items()
        ]
    with server.connect() as db:
        stored = scalar(db, "SELECT count(*) FROM losses WHERE run = %s", name)
    if stored != steps * len(collate(rows).ids):
        raise RuntimeError(f"only {stored} losses were stored")
    return results


class Clock(TrainerCallback):
    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.ends.append(time.perf_counter())


def step_timer(trainer: Trainer) -> Callable[[], float]:
    """Time a trainer from the end of one step to that of the next, which includes its batch."""
    clock = Clock()
    trainer.add_callback(clock)

    def timer() -> float:
        clock.ends.clear()
        with contextlib.redirect_stdout(io.StringIO()):
            trainer.train()
        return median(after - before for before, after in pairwise(clock.ends))

    return timer


def trainers(
    server: Server, name: str, make: Callable[[], Any], tokenizer: Any, seconds: float
) -> list[Result]:
    """Each trainer's own steps get tokens made beforehand. The mixin tokenizes and records."""
    data = CorpusDataset("facts", dsn=server.dsn)
    ids = [row.tokens.tolist() for row in Collator(tokenizer).encode(list(data))]
    tokenized = datasets.Dataset.from_dict({"input_ids": ids})
    tokenizer.pad_token = tokenizer.eos_token
    padding = {"data_collator": DataCollatorForLanguageModeling(tokenizer, mlm=False)}
    kinds: list[tuple[Any, Any, Any, dict[str, Any]]] = [
        (Trainer, CurateTrainer, TrainingArguments, padding),
        (SFTTrainer, CurateSFTTrainer, SFTConfig, {}),
    ]
    results = []
    with tempfile.TemporaryDirectory() as out, LossWriter("losses", "t", dsn=server.dsn) as writer:
        options = {"use_cpu": True, "bf16": False, "gradient_checkpointing": False}
        options |= {"report_to": [], "save_strategy": "no", "disable_tqdm": True}
        options |= {"max_steps": TRAINER_STEPS, "per_device_train_batch_size": ROWS_A_STEP}
        for own, mixed, settings, extra in kinds:
            given = {"args": settings(out, **options), "processing_class": tokenizer}
            ours = mixed(make(), **given, train_dataset=data, loss_writer=writer, final_score=False)
            theirs = own(make(), **given, train_dataset=tokenized, **extra)
            what = f"CurateMixin on {own.__name__}, {name}"
            results.append(compare(what, step_timer(ours), step_timer(theirs), seconds, 1.05))
    return results


def main(quick: bool) -> None:
    torch.manual_seed(0)
    warnings.simplefilter("ignore", FutureWarning)
    logging.disable(logging.WARNING)
    datasets.disable_progress_bars()
    rows = read_rows("facts/bear")[::8]
    _, tokenizer = small_model([r["text"] for r in rows], AutoTokenizer.from_pretrained(PRETRAINED))
    results = []
    with start_server() as server:
        with server.connect() as db:
            load_table(db, "facts", rows)
            db.execute("SELECT curate.create_loss_table('facts', 'losses')")
        for width, layers, seconds in (256, 2, 4), (32, 1, 1):
            name, seconds = f"{layers} × {width}", 0 if quick else seconds

            def make(width: int = width, layers: int = layers) -> Any:
                return new_model(tokenizer, width, layers)

            results += own_loop(server, name, make(), tokenizer, seconds)
            results += trainers(server, name, make, tokenizer, seconds)
    print_results(f"Steps of {ROWS_A_STEP} rows of BEAR, by layers × width", results)
