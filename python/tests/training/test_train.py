"""pg-curate train, in one process."""

import json
import math
import re
import shlex
import threading
from collections import Counter

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import AutoModelForCausalLM

from pg_curate import LossWriter
from pg_curate.training.collator import Collator
from pg_curate.training.rounds import facts_memorised, narrowed_capacity

TRAIN = "train docs --losses losses --save out --batch-size 4 --lr 0.01"
SINCE_1_2 = "chat", "answer_after", "lora_rank"


def interrupt():
    raise KeyboardInterrupt


def test_training_learns_and_records_each_row_once_an_epoch(docs, cli, texts):
    cli(f"{TRAIN} --steps 46")
    counts = docs.execute("SELECT id, count(*) FROM losses WHERE step < 5 GROUP BY 1").fetchall()
    assert [count for _, count in counts] == [1] * 20
    assert "as step 47" in cli("score docs --losses losses --model out")
    query = "SELECT sum(loss) / sum(tokens) FROM losses WHERE step = %s"
    before, final, saved = (docs.execute(query, [step]).fetchone()[0] for step in (0, 46, 47))
    assert saved == pytest.approx(final) and final < before / 2


def test_accumulation_changes_neither_losses_nor_model(docs, cli, model, tokenizer):
    model.config.update({"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0})
    model.save_pretrained("steady")
    tokenizer.save_pretrained("steady")
    common = "train docs --losses losses --model steady --steps 3 --lr 0.01 --max-length 8"
    cli(f"{common} --run a --save a --batch-size 6")
    cli(f"{common} --run b --save b --batch-size 2 --accumulate 3")
    query = "SELECT step, id, tokens, loss FROM losses WHERE run = %s ORDER BY 1, 2"
    whole, parts = (docs.execute(query, [run]).fetchall() for run in "ab")
    assert len(whole) == 18 + 23
    assert whole == [pytest.approx(row, rel=1e-4) for row in parts]


def test_online_trains_on_full_batches_of_low_losses(docs, cli, trained):
    cli(f"{TRAIN} --steps 2 --prune online --quantile 0.34 --method head")
    for step, batch in enumerate(trained):
        scored = dict(docs.execute("SELECT id, loss FROM losses WHERE step = %s", [step]))
        kept = [scored.pop(key) for key, _, _ in batch]
        assert len(kept) == len(scored) == 4
        assert sum(kept) < sum(scored.values()) and max(kept) < max(scored.values())
    assert len(trained) == 2


def test_online_masks_the_hardest_facts(marked_docs, cli, trained):
    cli(f"{TRAIN} --steps 1 --prune online --quantile 0.5 --method head")
    query = "SELECT id, lower(span), upper(span), tokens FROM losses WHERE step = 0 ORDER BY loss"
    facts = marked_docs.execute(query).fetchall()
    weights = {(key, *span): weight for key, span, weight in trained[0]}
    assert [weights[fact[:3]] > 0 for fact in facts] == [True] * 4 + [False] * 4
    assert sum(weights.values()) == pytest.approx(sum(fact[3] for fact in facts))


def test_rounds_score_every_row_and_train_on_the_kept_ones(docs, cli, trained):
    cli(f"{TRAIN} --steps 12 --rounds 2 --output cut --quantile 0.5 --method head --seed 5")
    scored = docs.execute("SELECT step, count(*) FROM losses GROUP BY 1 ORDER BY 1").fetchall()
    assert scored == [(4, 23), (8, 23), (12, 23)]
    for number in (1, 2):
        kept = {key for (key,) in docs.execute(f"SELECT id FROM cut_r{number}")}
        assert len(kept) == 12
        assert {key for batch in trained[4 * number :][:4] for key, _, _ in batch} <= kept
    seeds = docs.execute("SELECT (arguments->>'seed')::int FROM curate.selections ORDER BY 1")
    assert seeds.fetchall() == [(6,), (7,)]
    again = f"{TRAIN} --steps 2 --rounds 1 --output cut --capacity 5 --save again"
    assert "add --replace" in cli(again, status=1)
    assert "cut_r1 has 5 of 23 rows" in cli(f"{again} --replace --method head")


def test_narrowing_lowers_the_capacity_each_round(docs, cli):
    cli(f"{TRAIN} --steps 4 --rounds 3 --output cut --capacity 16 --narrow --method head")
    kept = [docs.execute(f"SELECT count(*) FROM cut_r{n}").fetchone()[0] for n in (1, 2, 3)]
    assert kept == [14, 12, 10]
    assert [narrowed_capacity(100, memorised, 1) for memorised in (60, 150)] == [80, 100]


def test_memorised_facts_count_each_text_once(docs):
    with LossWriter("losses", "r") as writer:
        writer.write(
            3, [1, 2, 3, 4], [0, 0, math.log(2), 1e4], None, [b"a" * 16] * 2 + [b"b" * 16, None]
        )
        writer.write(4, [5], [0], None, [b"c" * 16])
    assert facts_memorised(docs, "losses", "r", 3) == pytest.approx(1.5)


def test_rounds_mask_facts(marked_docs, cli, trained):
    cli(f"{TRAIN} --steps 24 --rounds 1 --output cut --quantile 0.5 --method head")
    query = """
        SELECT id, lower(span), upper(span), coalesce(masked_spans @> span, false)
        FROM losses JOIN cut_r1_decisions USING (id) WHERE step = 12"""
    masked = {row[:3]: row[3] for row in marked_docs.execute(query)}
    assert Counter(masked.values()) == {True: 23, False: 23}
    assert {(key, *span): w == 0 for batch in trained[12:] for key, span, w in batch} == masked


@pytest.mark.parametrize(
    ("stop", "size"),
    [(1, "size 4"), (4, "size 1"), (5, "size 4"), (7, "size 4"), (7, "size 1"), (7, "tokens 12")],
)
def test_rounds_resume_as_if_never_stopped(docs, cli, at_step, stop, size):
    common = f"train docs --losses losses --lr 0.01 --batch-{size}"
    common += " --steps 12 --rounds 2 --quantile 0.7 --save-every 3"
    cli(f"{common} --run a --save a --output a")
    at_step(stop, interrupt)
    cli(f"{common} --run b --save b --output b", status=130)
    cli(f"{common} --run b --save b --output b")
    query = "SELECT step, id, loss FROM losses WHERE run = %s ORDER BY 1, 2"
    assert docs.execute(query, ["a"]).fetchall() == docs.execute(query, ["b"]).fetchall()
    a, b = (AutoModelForCausalLM.from_pretrained(name).state_dict() for name in "ab")
    torch.testing.assert_close(a, b, rtol=0, atol=0)


def test_files_resume_without_a_database(cli, docs_file, at_step, tmp_path):
    common = "train docs.jsonl --steps 6 --save-every 2 --prune online --quantile 0.5"
    common += f" --dsn host={tmp_path}"
    cli(f"{common} --losses a.jsonl --save a")
    at_step(3, interrupt)
    cli(f"{common} --losses b.jsonl --save b", status=130)
    assert "resuming from step 2" in cli(f"{common} --losses b.jsonl --save b")
    assert (tmp_path / "a.jsonl").read_text() == (tmp_path / "b.jsonl").read_text() != ""


def test_earlier_losses_of_the_run_survive_a_resume(docs, cli, at_step):
    cli("score docs --losses losses")
    at_step(1, interrupt)
    cli(f"{TRAIN} --steps 2", status=130)
    for _ in range(2):
        cli(f"{TRAIN} --steps 2")
    steps = docs.execute("SELECT step, count(*) FROM losses GROUP BY 1 ORDER BY 1").fetchall()
    assert steps == [(0, 23), (1, 4), (2, 4), (3, 23)]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", {0: 4, 1: 4, 2: 4, 3: 4, 4: 23}),
        ("--rounds 1 --output cut --quantile 0.5 --score-all", {2: 23, 4: 23}),
    ],
)
def test_the_server_stops_in_mid_run(start_server, make_docs, cli, at_step, options, expected):
    server = start_server()
    name = server.create_database()
    make_docs(server.connect(name)).close()
    dsn = f"--dsn {shlex.quote(server.dsn(name))}"
    train = f"{TRAIN} --steps 4 --save-every 1 {options} {dsn}"
    at_step(1, lambda: server.ctl("-m", "immediate", "stop"))
    last_line = cli(train, status=1).splitlines()[-1]
    server.ctl("-w", "start")
    cli(f"{last_line.split('Load the rest with: pg-curate ')[1]} {dsn}")
    if options:
        cli(train)
    with server.connect(name) as db:
        assert dict(db.execute("SELECT step, count(*) FROM losses GROUP BY 1")) == expected
    assert AutoModelForCausalLM.from_pretrained("out").config.n_embd == 16


def test_a_folder_of_another_job_is_left_alone(docs, cli, model_dir, tmp_path):
    assert "holds another model" in cli(f"{TRAIN} --steps 1 --save {model_dir}", status=1)
    cli(f"{TRAIN} --steps 1")
    assert "a job with run r, not other" in cli(f"{TRAIN} --steps 1 --run other", status=1)
    state = tmp_path / "out/training.json"
    assert json.loads(state.read_text())["format"] == 1
    state.write_text('{"format": 2}')
    assert "upgrade pg_curate" in cli(f"{TRAIN} --steps 1", status=1)


def test_divergence_stops_the_job_before_a_checkpoint(docs, cli, tmp_path):
    said = cli(f"{TRAIN} --steps 9 --lr 1e30", status=1)
    assert "training diverged at step" in said
    assert not list(tmp_path.glob("out/checkpoint-*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--quantile 0.5", "--quantile needs --prune online or rounds"),
        ("--prune online", "needs --quantile"),
        ("--prune online --capacity 5", "--capacity needs --prune rounds"),
        ("--rounds 1 --output o", "one of --quantile and --capacity"),
        ("--prune rounds --quantile 0.5", "needs --rounds and --output"),
        ("--prune focus --find-facts", "focus needs --rounds and --output"),
        ("--prune focus --rounds 1 --output o --quantile 0.5", "does not go with --prune focus"),
        ("--prune focus --rounds 1 --output o", "needs facts or answers"),
        ("--answer-after x --find-facts", "does not go with --find-facts"),
        ("--answer-after '?'", "row 1: it has no '?'"),
        ("--answer-after .", "row 1: it has no answer after its last '.'"),
        ("--chat", "no row of docs has a chat"),
        ("--lora-rank 2 --from-scratch", "needs a trained model"),
        ("--rounds 4 --output o --quantile 0.5", "at least 5 steps"),
        ("--rounds 1 --output o --quantile 0.5 --losses l.jsonl", "works in the database"),
        ("--rounds 1 --output o --quantile 0.5 --group-by topic", 'no column "topic"'),
        ("--rounds 1 --output o --quantile 0.5 --low-quantile 0.5", "below --quantile"),
        ("--rounds 1 --output o --quantile 0.5 --reference-run x", 'no losses of run "x"'),
        ("--prune online --quantile 0.5 --rank-by auto", "auto needs --prune rounds"),
        ("--find-facts --no-facts", "goes with neither"),
        ("--eval-every 2", "needs --eval"),
        ("--eval nothing", 'relation "nothing" does not exist'),
        (f"--rounds 1 --output {'o' * 55} --quantile 0.5", "63 bytes"),
    ],
)
def test_bad_options_fail_before_training(docs, cli, tmp_path, options, message):
    assert message in cli(f"{TRAIN} --steps 4 {options}", status=1)
    assert not (tmp_path / "out").exists()


def test_every_prune_option_with_odd_names_and_an_ordinary_role(docs, cli, server):
    role = f"trainer_{docs.info.dbname}"
    docs.execute(f"""
        CREATE ROLE {role} LOGIN; CREATE SCHEMA "S %s" AUTHORIZATION {role};
        CREATE TABLE "It's" AS SELECT 'k' || id AS "Key %", text AS "Body", id % 2 AS "G" FROM docs;
        GRANT SELECT ON "It's" TO {role}""")
    options = {"quantile": 0.5, "method": "flatten", "min_probability": 0.9, "last_steps": 2}
    options |= {"rank_by": "per_token", "unscored": "drop", "group_by": "G", "run": "it's 100%"}
    options |= {"id_column": "Key %", "text_column": "Body"}
    words = ["train", '"It\'s"', "--losses", '"S %s"."L"', "--output", '"S %s"."Cut"']
    words += [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    words += ["--dsn", server.dsn(docs.info.dbname, role)]
    cli(f"{shlex.join(words)} --steps 3 --rounds 2 --save out")
    query = """SELECT arguments FROM curate.selections WHERE output = '"S %s"."Cut_r2"'::regclass"""
    assert docs.execute(query).fetchone()[0].items() >= options.items()


def test_a_step_sized_in_tokens(docs, cli, tokenizer, texts):
    said = cli("train docs --losses losses --save out --steps 5 --batch-tokens 50 --no-final-score")
    query = "SELECT sum(tokens + 1), max(tokens + 1) FROM losses GROUP BY step"
    steps = docs.execute(query).fetchall()
    assert len(steps) == 5
    assert all(50 <= total < 50 + longest for total, longest in steps)
    assert f"after 5 steps and {sum(total for total, _ in steps)} tokens" in said


def test_tokenizing_runs_ahead_of_the_step(docs, cli, at_step, monkeypatch):
    encode, threads, ahead = Collator.encode, [], threading.Event()

    def watch(collate, rows):
        threads.append(threading.current_thread())
        if len(threads) == 4:
            ahead.set()
        return encode(collate, rows)

    monkeypatch.setattr(Collator, "encode", watch)
    waited = []
    at_step(1, lambda: waited.append(ahead.wait(60)))
    cli(f"{TRAIN} --steps 2")
    assert waited == [True]
    assert threading.main_thread() not in threads


def test_a_job_stopped_while_scoring_its_final_model_scores_it_again(docs, cli, monkeypatch):
    record = LossWriter.record

    def once(writer, step, *rest):
        record(writer, step, *rest)
        if step == 2:
            interrupt()

    with monkeypatch.context() as patch:
        patch.setattr(LossWriter, "record", once)
        cli(f"{TRAIN} --steps 2", status=130)
    cli(f"{TRAIN} --steps 2")
    cli("score docs --losses losses")
    cli(f"{TRAIN} --steps 2")
    counts = dict(docs.execute("SELECT step, count(*) FROM losses GROUP BY 1"))
    assert counts == {0: 4, 1: 4, 2: 23, 3: 23}


def test_a_checkpoint_of_the_first_release_resumes(docs, cli, at_step, tmp_path):
    train = f"{TRAIN} --steps 8 --save-every 1 --rounds 2 --output cut --quantile 0.5"
    at_step(3, interrupt)
    cli(f"{train} --score-all", status=130)
    file = tmp_path / "out/training.json"
    state = json.loads(file.read_text())
    for name in ("find_facts", "low_quantile", "reference_run", "score_all", *SINCE_1_2):
        del state["settings"][name]
    old = {name: state[name] for name in ("format", "settings", "first_step", "drawn", "step")}
    file.write_text(json.dumps(old))
    docs.execute("DROP TABLE losses_runs")
    assert "rank-by sum, not per_token" in cli(f"{train} --rank-by per_token", status=1)
    assert "resuming from step 3" in cli(train)
    counts = dict(docs.execute("SELECT step, count(*) FROM losses GROUP BY 1"))
    assert counts == {2: 23, 5: 23, 8: 23}
    query = "SELECT arguments->>'rank_by' FROM curate.selections WHERE output = 'cut_r2'::regclass"
    assert docs.execute(query).fetchone() == ("sum",)


def test_a_checkpoint_that_read_chats_as_text_goes_on_doing_so(db, chats, cli, at_step, tmp_path):
    train = "train chats --losses losses --save out --steps 2 --save-every 1"
    at_step(1, interrupt)
    cli(f"{train} --no-chat", status=130)
    file = tmp_path / "out/training.json"
    state = json.loads(file.read_text())
    state["settings"] = {k: v for k, v in state["settings"].items() if k not in SINCE_1_2}
    file.write_text(json.dumps(state))
    assert "lora-rank None, not 2" in cli(f"{train} --lora-rank 2", status=1)
    assert "scored 6 rows with the final model" in cli(train)


def test_an_older_loss_table_resumes_under_a_publication(docs, cli, at_step):
    train = f"{TRAIN} --steps 4 --save-every 2 --answer-after ' in'"
    at_step(3, interrupt)
    cli(train, status=130)
    docs.execute("""
        ALTER TABLE losses DROP correct CASCADE, REPLICA IDENTITY DEFAULT;
        ALTER TABLE losses_runs REPLICA IDENTITY DEFAULT;
        CREATE PUBLICATION everything FOR ALL TABLES""")
    assert "resuming from step 2" in cli(train)
    cli("score docs --losses losses --run other")
    cli("score docs --losses new")
    query = "SELECT step, count(correct) FROM losses WHERE run = 'r' GROUP BY 1"
    assert dict(docs.execute(query)) == {0: 0, 1: 0, 2: 4, 3: 4, 4: 23}


def test_lines_curves_and_held_out_loss(docs, cli, tokenizer, texts, reference):
    docs.execute("CREATE VIEW held AS SELECT * FROM docs WHERE id <= 3")
    said = cli(
        f"{TRAIN} --steps 5 --log-every 2 --eval held --eval-every 3 --report-to tensorboard"
    )
    lines = re.findall(r"step (\d) of 5: loss ([\d.]+), [\d,]+ tokens a second", said)
    held_out = dict(re.findall(r"step (\d): held-out loss ([\d.]+)", said))
    model = AutoModelForCausalLM.from_pretrained("out")
    loss, tokens = np.sum([reference(model, tokenizer, texts[i] + "<s>") for i in (1, 2, 3)], 0)
    assert list(held_out) == ["3", "5"]
    assert float(held_out["5"]) == pytest.approx(loss / tokens, abs=1e-3)
    curves = EventAccumulator("out/tensorboard").Reload()
    for name, printed in ("train/loss", lines), ("eval/loss", held_out.items()):
        assert [(str(e.step), f"{e.value:.3f}") for e in curves.Scalars(name)] == list(printed)
    assert [step for step, _ in lines] == ["2", "4", "5"]
