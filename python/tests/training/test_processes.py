"""Jobs in processes of their own: killed, and under torchrun."""

import time

import pytest
import torch
from transformers import AutoModelForCausalLM

LOSSES = "SELECT step, id, tokens, loss FROM losses WHERE run = %s ORDER BY 1, 2, span"

TRAINER = """
import sys, torch
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainingArguments
from pg_curate import CorpusDataset, CurateTrainer, LossWriter

with LossWriter("losses", "r") as writer:
    CurateTrainer(
        AutoModelForCausalLM.from_pretrained(sys.argv[1]),
        TrainingArguments(
            "out", use_cpu=True, ddp_backend="gloo", report_to=[], num_train_epochs=1,
            per_device_train_batch_size=2, gradient_accumulation_steps=2, dataloader_num_workers=2,
            torch_compile=True, torch_compile_backend="eager",
        ),
        train_dataset=CorpusDataset("docs"),
        processing_class=AutoTokenizer.from_pretrained(sys.argv[1]),
        loss_writer=writer,
        max_length=6,
    ).train()
torch.distributed.destroy_process_group()
"""

SHARDED = """
import sys, torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from transformers import AutoModelForCausalLM, AutoTokenizer
from datetime import timedelta
from pg_curate.training import Collator, Row

torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=60))
model = AutoModelForCausalLM.from_pretrained(sys.argv[1])
text = "x y z " * (9 if torch.distributed.get_rank() else 1)
batch = Collator(AutoTokenizer.from_pretrained(sys.argv[1]), 8)([Row(0, text, b"")])
expected = batch.token_losses(model).detach()
mesh = init_device_mesh("cpu", (2,))
for part in *model.transformer.h, model:
    fully_shard(part, mesh=mesh)
for _ in range(2):
    losses = batch.token_losses(model)
    batch.loss(losses).backward()
    torch.testing.assert_close(losses.detach(), expected)
torch.distributed.destroy_process_group()
"""

WATCHED = """
import os, sys
from pg_curate import cli
from pg_curate.training import Batch

def watch(batch, keep, weights=Batch.weights):
    with open("seen" + os.environ["RANK"], "a") as file:
        print(*batch.ids, file=file)
    return weights(batch, keep)

Batch.weights = watch
sys.exit(cli.main())
"""


def finish(process):
    said = process.communicate(timeout=600)[1]
    assert process.returncode == 0, said


def test_a_killed_job_loses_and_repeats_nothing(docs, cli, spawn, arguments, tmp_path):
    train = "train docs --losses losses --batch-size 2 --steps 40 --save-every 10"
    train += " --prune online --quantile 0.5"
    # The second checkpoint's losses are stored, and then the job waits here, short of saving it.
    docs.execute("""
        CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
        CREATE TRIGGER hold BEFORE INSERT ON losses
        FOR EACH ROW WHEN (NEW.step >= 19) EXECUTE FUNCTION hold();
        SELECT pg_advisory_lock(1)""")
    process = spawn("-m", "pg_curate", *arguments(f"{train} --save killed"))
    while not docs.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchall():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.05)
    process.kill()
    process.wait()
    docs.execute("SELECT pg_advisory_unlock(1); DROP TRIGGER hold ON losses")
    assert docs.execute("SELECT max(step) FROM losses").fetchone() == (19,)

    assert "resuming from step 10" in cli(f"{train} --save killed")
    cli(f"{train} --save whole --run whole")
    assert docs.execute(LOSSES, ["r"]).fetchall() == docs.execute(LOSSES, ["whole"]).fetchall()
    a, b = (AutoModelForCausalLM.from_pretrained(name).state_dict() for name in ("killed", "whole"))
    torch.testing.assert_close(a, b, rtol=0, atol=0)
    assert [path.name for path in tmp_path.glob("killed/checkpoint-*")] == ["checkpoint-40"]


def test_two_ranks_score_each_row_once(docs, cli, spawn, arguments):
    finish(spawn("-m", "pg_curate", *arguments("score docs --losses l.jsonl"), ranks=2))
    cli("load-losses losses l.rank0.jsonl l.rank1.jsonl")
    cli("score docs --losses losses --run one")
    alone = docs.execute(LOSSES, ["one"]).fetchall()
    assert docs.execute(LOSSES, ["r"]).fetchall() == [pytest.approx(r, rel=1e-5) for r in alone]


def test_two_ranks_train_in_rounds_as_one_does(
    marked_docs, cli, spawn, arguments, model, tokenizer
):
    docs = marked_docs
    model.config.update({"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0})
    model.save_pretrained("steady")
    tokenizer.save_pretrained("steady")
    docs.execute("DELETE FROM docs WHERE id > 8")
    # A step holds all eight rows, however they are divided, and a batch holds one, since a batch's
    # facts share their weight. Short sequences give the ranks different numbers of passes.
    train = "train docs --losses losses --model steady --steps 6 --lr 0.01 --max-length 6"
    train += " --rounds 2 --quantile 0.5 --method head --batch-size 1"
    two = arguments(f"{train} --accumulate 4 --save two --output two --run r")
    finish(spawn("-m", "--", "pg_curate", *two, ranks=2))
    cli(f"{train} --accumulate 8 --save one --output one --run one")
    alone = docs.execute(LOSSES, ["one"]).fetchall()
    assert len(alone) == 3 * 16
    assert docs.execute(LOSSES, ["r"]).fetchall() == [pytest.approx(r, rel=1e-4) for r in alone]


def test_compiled_trainer_on_two_ranks_with_workers_and_a_padded_batch(
    docs, spawn, model_dir, tmp_path
):
    (tmp_path / "script.py").write_text(TRAINER)
    finish(spawn("script.py", str(model_dir), ranks=2))
    # The sampler fills the last batch of the 23 rows with one of them again.
    query = (
        "SELECT count(*), count(DISTINCT id), max(step) FROM losses GROUP BY step = 3 ORDER BY 3"
    )
    assert docs.execute(query).fetchall() == [(24, 23, 2), (23, 23, 3)]
    scored = "SELECT count(*) FROM losses_trajectories"
    assert docs.execute(scored).fetchone() == (23,)


def test_a_sharded_model_with_a_long_row_on_one_rank(spawn, model_dir, tmp_path):
    (tmp_path / "script.py").write_text(SHARDED)
    finish(spawn("script.py", str(model_dir), ranks=2))


def test_two_ranks_see_each_kept_row_of_an_epoch_once(docs, spawn, arguments, tmp_path):
    docs.execute("INSERT INTO docs SELECT id + 100 * n, text FROM docs, generate_series(1, 7) n")
    (tmp_path / "script.py").write_text(WATCHED)
    train = "train docs --losses losses --save out --steps 8 --batch-size 3 --no-final-score"
    train += " --rounds 1 --output cut --quantile 0.5 --min-probability 0"
    finish(spawn("script.py", *arguments(train), ranks=2))
    ids = [int(key) for rank in "01" for key in (tmp_path / f"seen{rank}").read_text().split()]
    assert len(ids) == len(set(ids)) == 48
    kept = {key for (key,) in docs.execute("SELECT id FROM cut_r1 JOIN losses USING (id)")}
    assert {*ids[12:24], *ids[36:]} <= kept
    assert docs.execute("SELECT count(*) < 140 FROM losses").fetchone() == (True,)
