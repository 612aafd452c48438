"""Scoring and training on a GPU, against the CPU and against themselves."""

import copy
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from pg_curate import LossWriter, OnlineSelector
from pg_curate.cli import main
from pg_curate.training import Collator, Row, models
from pg_curate.training import batch as batch_module
from pg_curate.training.loop import Training


def new_model(kind, width=64, layers=2, vocabulary=320, **options):
    sizes = {"hidden_size": width, "num_hidden_layers": layers, "num_attention_heads": width // 32}
    ends = {"bos_token_id": 0, "eos_token_id": 0}
    if kind == "llama":
        sizes["intermediate_size"] = 4 * width
    config = AutoConfig.for_model(kind, vocab_size=vocabulary, **sizes, **ends, **options)
    return AutoModelForCausalLM.from_config(config)


def rows_of(texts):
    """Each text's first characters are a fact."""
    return [Row(i, text, bytes(16), [(0, 5)]) for i, text in enumerate(texts)]


def gradient(model, loss):
    parts = torch.autograd.grad(loss, list(model.parameters()))
    return torch.cat([part.flatten() for part in parts]).cpu()


def distance(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


def losses_in(*files):
    records = [json.loads(line) for file in files for line in Path(file).read_text().splitlines()]
    return sorted((record["step"], record["id"], record["loss"]) for record in records)


def close_to(losses, tolerance):
    return [(step, key, pytest.approx(loss, rel=tolerance)) for step, key, loss in losses]


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
@pytest.mark.parametrize("pack", [False, True])
def test_losses_and_gradients_are_the_cpus(device, tokenizer, texts, kind, pack):
    model = new_model(kind, initializer_range=0.1).eval()
    batch = Collator(tokenizer, 32, facts=pack, pack=pack)(rows_of(texts[:8]))
    results = []
    for place in "cpu", device:
        placed, moved = copy.deepcopy(model).to(place), batch.to(place)
        if pack:
            models.check_packing(placed, tokenizer)
        losses = moved.token_losses(placed)
        loss = moved.loss(losses, OnlineSelector(0.7))
        results.append((moved.sums(losses).cpu(), gradient(placed, loss)))
    (expected, expected_gradient), (found, found_gradient) = results
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=0)
    assert distance(found_gradient, expected_gradient) < 1e-3


def test_long_rows_have_the_gradient_of_the_dropout_that_they_ran_with(
    device, tokenizer, texts, monkeypatch
):
    model = new_model("gpt2", resid_pdrop=0.5).to(device).train()
    batch = Collator(tokenizer, 32)(rows_of([" ".join(texts[:4])])).to(device)
    assert len(batch.lengths) > 3

    def with_seed(seed):
        torch.manual_seed(seed)
        return gradient(model, batch.loss(batch.token_losses(model)))

    repeated = with_seed(1)
    monkeypatch.setattr(batch_module, "checkpoint", lambda run, *args, **_: run(*args))
    assert distance(repeated, with_seed(1)) < 1e-3
    assert distance(repeated, with_seed(2)) > 0.1


def test_bf16_learns_and_scores_as_float32_does(device, job):
    if device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("this GPU has no bf16")
    train = f"train {job} --losses t.jsonl --save out --steps 20 --lr 3e-3 --batch-tokens 256"
    assert main(f"{train} --precision bf16".split()) == 0
    for precision in "bf16", "float32":
        score = f"score docs.jsonl --model out --run r --max-length 32 --losses {precision}.jsonl"
        assert main(f"{score} --precision {precision}".split()) == 0
    rounded, exact = losses_in("bf16.jsonl"), losses_in("float32.jsonl")
    assert rounded != exact
    assert rounded == close_to(exact, 0.01)
    final = {key: loss for _, key, loss in exact}
    first = [(loss, final[key]) for step, key, loss in losses_in("t.jsonl") if step == 0]
    assert all(after < 0.8 * before for before, after in first) and first


def test_a_resumed_job_goes_on_as_if_never_stopped(job, monkeypatch):
    train = f"train {job} --steps 6 --save-every 2 --batch-size 2 --lr 1e-3 --precision float32"
    assert main(f"{train} --losses whole.jsonl --save whole".split()) == 0
    step = Training._step

    def stop_at_3(training):
        if training.state.step == 3:
            raise KeyboardInterrupt
        return step(training)

    again = f"{train} --losses resumed.jsonl --save resumed".split()
    with monkeypatch.context() as patch:
        patch.setattr(Training, "_step", stop_at_3)
        assert main(again) == 130
    assert main(again) == 0
    # Sums on a GPU are added in no fixed order. Other dropout would move losses a hundredfold more.
    assert losses_in("resumed.jsonl") == close_to(losses_in("whole.jsonl"), 2e-5)


def test_two_ranks_train_and_score_each_row_once(device, job, texts):
    if device.type == "cuda" and torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    run = (
        f"-m torch.distributed.run --nproc-per-node=2 --master-addr=127.0.0.1 --master-port={port}"
    )
    train = f"train {job} --losses l.jsonl --save out --steps 4 --batch-size 4 --precision float32"
    loopback = dict.fromkeys(
        ["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"], socket.if_nameindex()[0][1]
    )
    command = [sys.executable, *f"{run} -m pg_curate {train}".split()]
    subprocess.run(command, env=os.environ | loopback, check=True, timeout=240)
    score = "score docs.jsonl --model out --run r --max-length 32 --precision float32 --step 4"
    assert main(f"{score} --losses one.jsonl".split()) == 0
    losses = losses_in("l.rank0.jsonl", "l.rank1.jsonl")
    assert sorted(key for step, key, _ in losses if step < 4) == list(range(len(texts)))
    assert losses[len(texts) :] == close_to(losses_in("one.jsonl"), 1e-4)


def test_a_large_vocabulary_takes_under_four_bytes_a_logit(device, tokenizer, texts):
    if device.type != "cuda":
        pytest.skip("only CUDA counts its memory")
    model = new_model("llama", vocabulary=128_000).to(device)
    batch = Collator(tokenizer, 1024)(rows_of([" ".join(texts)[:3000]] * 8)).to(device)
    torch.cuda.reset_peak_memory_stats()
    with models.autocast(device, models.precision_on(device, None)):
        losses = batch.token_losses(model)
    batch.loss(losses).backward()
    assert torch.cuda.max_memory_allocated() < 4 * 128_000 * batch.labels.numel()


def test_tokens_a_second_with_and_without_recording(device, tokenizer, texts, capsys):
    """Print both speeds. What is checked is that every loss was recorded."""
    gpu = device.type == "cuda"
    model = (new_model("llama", 768, 12, 50_000) if gpu else new_model("llama")).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    batch = Collator(tokenizer, 512, pack=True)(rows_of(texts * 4 if gpu else texts[:4]))
    precision, steps, turns = models.precision_on(device, None), 20 if gpu else 2, 4

    def seconds(writer, turn):
        start = time.perf_counter()
        for step in range(turn * steps, (turn + 1) * steps):
            moved = batch.to(device)
            with models.autocast(device, precision):
                losses = moved.token_losses(model)
            if writer:
                writer.record(step, moved, losses)
            moved.loss(losses).backward()
            optimizer.step()
            optimizer.zero_grad()
        if writer:
            writer.flush()
        if gpu:
            torch.cuda.synchronize()
        return time.perf_counter() - start

    with LossWriter("l.jsonl", "r") as writer:
        times = [(seconds(writer, turn), seconds(None, turn)) for turn in range(turns)]
    recording, plain = (steps * sum(batch.tokens) / min(each) for each in zip(*times, strict=True))
    name = torch.cuda.get_device_name() if gpu else "CPU"
    with capsys.disabled():
        print(f"\n{name}: {recording:,.0f} tokens a second with recording, {plain:,.0f} without")
    expected = [(step, key) for step in range(turns * steps) for key in batch.ids]
    assert [(step, key) for step, key, _ in losses_in("l.jsonl")] == expected
