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

import pg_curate
from pg_curate.training import Collator, OnlineSelector, Row, models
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
    """Each text's first characters are a fact, which weighs 4."""
    return [Row(i, text, bytes(16), [(0, 5)], (), [(0, 5)], [4.0]) for i, text in enumerate(texts)]


def gradient(model, loss):
    parts = torch.autograd.grad(loss, list(model.parameters()))
    return torch.cat([part.flatten() for part in parts]).cpu()


def distance(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


def needs_bf16(device):
    if device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("this GPU has no bf16")


def close_to(losses, tolerance):
    return [(step, key, pytest.approx(loss, rel=tolerance)) for step, key, loss in losses]


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
@pytest.mark.parametrize("pack", [False, True])
def test_weighted_losses_and_gradients_are_the_cpus(device, tokenizer, texts, kind, pack):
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


def test_first_choices_are_the_cpus(device, tokenizer, texts):
    model = new_model("gpt2").eval()
    batch = Collator(tokenizer, 32, facts=True)(rows_of(texts))
    batch.token_losses(model)
    moved = batch.to(device)
    moved.token_losses(model.to(device))
    # This model repeats the token before, which is right for about one word in twelve.
    assert 0 < (~batch.missed[batch.labels >= 0]).float().mean() < 0.2
    assert (moved.missed.cpu() != batch.missed).float().mean() < 0.002


def test_bf16_learns_and_scores_as_float32_does(device, jobs):
    needs_bf16(device)
    losses = jobs.train("out", steps=20, learning_rate=3e-3, batch_tokens=256, precision="bf16")
    rounded, exact = (jobs.score("out/checkpoint-20", precision=p) for p in ("bf16", "float32"))
    assert rounded != exact
    assert rounded == close_to(exact, 0.01)
    final = {key: loss for _, key, loss in exact}
    first = [(loss, final[key]) for step, key, loss in losses if step == 0]
    assert all(after < 0.8 * before for before, after in first) and first


def test_a_resumed_job_goes_on_as_if_never_stopped(jobs, monkeypatch):
    options = {"steps": 6, "save_every": 2, "batch_size": 2, "learning_rate": 1e-3}
    options |= {"precision": "float32", "weight": 16}
    whole = jobs.train("whole", **options)
    step = Training._step

    def stop_at_3(training):
        if training.state.step == 3:
            raise KeyboardInterrupt
        return step(training)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Training, "_step", stop_at_3)
        jobs.train("resumed", **options)
    # Sums on a GPU are added in no fixed order. Other dropout would move losses a hundredfold more.
    assert jobs.train("resumed", **options) == close_to(whole[4:], 2e-5)


def test_two_ranks_in_bf16_with_weights_train_as_one_does(device, jobs, texts):
    if device.type == "cuda" and torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    needs_bf16(device)
    steady = dict.fromkeys(["attn_pdrop", "embd_pdrop", "resid_pdrop"], 0.0)
    AutoConfig.from_pretrained("model", **steady).save_pretrained("model")
    # Each step takes every row, however the rows are divided.
    options = {"steps": 4, "learning_rate": 3e-3, "precision": "bf16", "weight": 100}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--master-addr=127.0.0.1", f"--master-port={port}", jobs.__file__]
    command += [json.dumps(options | {"save": "two", "batch_size": len(texts) // 2})]
    env = dict.fromkeys(["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"], socket.if_nameindex()[0][1])
    env["PYTHONPATH"] = str(Path(pg_curate.__file__).parents[1])
    subprocess.run(command, env=os.environ | env, check=True, timeout=600)
    two = list(map(tuple, json.loads(Path("losses0.json").read_text())))
    assert two == close_to(jobs.train("one", batch_size=len(texts), **options), 0.005)
    unweighted = jobs.train("plain", batch_size=len(texts), **options | {"weight": 1})
    assert two != close_to(unweighted, 0.02)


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


def test_tokens_a_second_with_and_without_recording(device, jobs, tokenizer, texts, capsys):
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

    with jobs.Kept() as writer:
        times = [(seconds(writer, turn), seconds(None, turn)) for turn in range(turns)]
    recording, plain = (steps * sum(batch.tokens) / min(each) for each in zip(*times, strict=True))
    name = torch.cuda.get_device_name() if gpu else "CPU"
    with capsys.disabled():
        print(f"\n{name}: {recording:,.0f} tokens a second with recording, {plain:,.0f} without")
    expected = [(step, key) for step in range(turns * steps) for key in batch.ids]
    assert [(step, key) for step, key, _ in sorted(writer.losses)] == expected
