"""How much recording losses in PostgreSQL slows a training step."""

import time
from itertools import islice
from statistics import median
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config

from bench.common import Result, Server, load_table, print_results, read_rows, scalar, start_server
from pg_curate import CorpusDataset, LossWriter
from pg_curate.training import Batch

PRETRAINED = "distilbert/distilgpt2"


def small_model(texts: list[str], tokenizer: Any) -> tuple[Any, Any]:
    """Make a model whose steps are so short that recording has little to hide behind."""
    small = tokenizer.train_new_from_iterator(texts, 1000, show_progress=False)
    special = {"bos_token_id": small.bos_token_id, "eos_token_id": small.eos_token_id}
    config = GPT2Config(vocab_size=len(small), n_embd=32, n_layer=1, n_head=4, **special)
    return AutoModelForCausalLM.from_config(config), small


def measure(server: Server, name: str, model: Any, batches: list[Batch], seconds: float) -> Result:
    """Time the same block of steps with and without recording, in turns, for about `seconds`."""
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-5, fused=True)
    steps = 0

    def block(writer: LossWriter | None) -> float:
        nonlocal steps
        start = time.perf_counter()
        for batch in batches:
            losses = batch.token_losses(model)
            if writer:
                writer.record(steps, batch, losses)
                steps += 1
            batch.loss(losses).backward()
            optimizer.step()
            optimizer.zero_grad()
        if writer:
            # Waiting for the commit charges all of recording to this block, and none to the next.
            writer.flush()
        return time.perf_counter() - start

    plain: list[float] = []
    recorded: list[float] = []
    with LossWriter("losses", name, dsn=server.dsn) as writer:
        block(writer)
        turns = [(plain, None), (recorded, writer)]
        while sum(plain) + sum(recorded) < seconds:
            for times, each in turns:
                times.append(block(each))
            turns.reverse()
    with server.connect() as db:
        stored = scalar(db, "SELECT count(*) FROM losses WHERE run = %s", name)
    rows = len(batches[0].ids)
    if stored != steps * rows:
        raise RuntimeError(f"{stored} losses were stored, not {steps * rows}")
    on, off = (1000 * median(times) / len(batches) for times in (recorded, plain))
    ratio = median(a / b for a, b in zip(recorded, plain, strict=True))
    measured = f"{on:.1f} ms a step against {off:.1f} ms, {len(plain)} pairs"
    return Result(f"{name}, {rows} rows a step", measured, ratio, at_most=1.03, style="{:.3f}×")


def main(quick: bool) -> None:
    torch.manual_seed(0)
    rows = read_rows("facts/bear")
    tokenizer = AutoTokenizer.from_pretrained(PRETRAINED)
    # The name, the model with its tokenizer, rows in a step, steps in a block, and seconds.
    cases = [
        ("distilgpt2", (AutoModelForCausalLM.from_pretrained(PRETRAINED), tokenizer), 2, 1, 50),
        ("1 layer of width 32", small_model([row["text"] for row in rows], tokenizer), 64, 5, 20),
    ]
    results = []
    with start_server() as server:
        with server.connect() as db:
            load_table(db, "facts", rows)
            db.execute("SELECT curate.create_loss_table('facts', 'losses')")
        data = CorpusDataset("facts", dsn=server.dsn)
        for name, (model, its_tokenizer), size, steps, seconds in cases:
            batches = list(islice(data.loader(its_tokenizer, batch_size=size, shuffle=True), steps))
            results.append(measure(server, name, model, batches, 0.1 if quick else seconds))
    print_results("Recording losses", results)
