"""pg-curate train, in one process."""

import json
import math
import shlex
from collections import Counter

import pytest
import torch
from transformers import AutoModelForCausalLM

from pg_curate import LossWriter
from pg_curate.training.batch import Batch
from pg_curate.training.loop import Training
from pg_curate.training.rounds import facts_memorised, narrowed_capacity

TRAIN = "train docs --losses losses --save out --batch-size 4 --lr 0.01"


@pytest.fixture
def trained(monkeypatch):
    """The ids, spans and token weights of each batch that is trained on."""
    batches, weights = [], Batch.weights

    def watch(batch, keep=None):
        result = weights(batch, keep)
        totals = [result[batch.owners == i].sum().item() for i in range(len(batch.ids))]
        batches.append(list(zip(batch.ids, batch.spans, totals, strict=True)))
        return result

    monkeypatch.setattr(Batch, "weights", watch)
    return batches


@pytest.fixture
def at_step(monkeypatch):
    """Do something once, just before a step."""
    step = Training._step

    def arrange(number, action):
        def watched(training):
            if training.state.step == number:
                monkeypatch.setattr(Training, "_step", step)
                action()
            return step(training)

        monkeypatch.setattr(Training, "_step", watched)

    return arrange


def interrupt():
    raise KeyboardInterrupt


def test_training_learns_and_records_each_row_once_an_epoch(docs, cli, texts):
    cli(f"{TRAIN} --steps 46")
    counts = docs.execute("SELECT id, count(*) FROM losses WHERE step < 5 GROUP BY 1").fetchall()
    assert [count for _, count in counts] == [1] * 20
    assert "as step 46" in cli("score docs --losses losses --model out")
    query = "SELECT sum(loss) / sum(tokens) FROM losses WHERE step = %s"
    before, after = (docs.execute(query, [step]).fetchone()[0] for step in (0, 46))
    assert after < before / 2


def test_accumulation_changes_neither_losses_nor_model(docs, cli, model, tokenizer):
    model.config.update({"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0})
    model.save_pretrained("steady")
    tokenizer.save_pretrained("steady")
    common = "train docs --losses losses --model steady --steps 3 --lr 0.01 --max-length 8"
    cli(f"{common} --run a --save a --batch-size 6")
    cli(f"{common} --run b --save b --batch-size 2 --accumulate 3")
    query = "SELECT step, id, tokens, loss FROM losses WHERE run = %s ORDER BY 1, 2"
    whole, parts = (docs.execute(query, [run]).fetchall() for run in "ab")
    assert len(whole) == 18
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
    query = "SELECT id, lower(span), upper(span), tokens FROM losses ORDER BY loss"
    facts = marked_docs.execute(query).fetchall()
    weights = {(key, *span): weight for key, span, weight in trained[0]}
    assert [weights[fact[:3]] > 0 for fact in facts] == [True] * 4 + [False] * 4
    assert sum(weights.values()) == pytest.approx(sum(fact[3] for fact in facts))


def test_rounds_score_every_row_and_train_on_the_kept_ones(docs, cli, trained):
    cli(f"{TRAIN} --steps 12 --rounds 2 --output cut --quantile 0.5 --method head --seed 5")
    scored = docs.execute("SELECT step, count(*) FROM losses GROUP BY 1 ORDER BY 1").fetchall()
    assert scored == [(4, 23), (8, 23)]
    for number in (1, 2):
        kept = {key for (key,) in docs.execute(f"SELECT id FROM cut_r{number}")}
        assert len(kept) == 12
        assert {key for batch in trained[4 * number :][:4] for key, _, _ in batch} == kept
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
    cli(f"{TRAIN} --steps 12 --rounds 1 --output cut --quantile 0.5 --method head")
    query = """
        SELECT id, lower(span), upper(span), coalesce(masked_spans @> span, false)
        FROM losses JOIN cut_r1_decisions USING (id)"""
    masked = {row[:3]: row[3] for row in marked_docs.execute(query)}
    assert Counter(masked.values()) == {True: 23, False: 23}
    assert {(key, *span): w == 0 for batch in trained[6:] for key, span, w in batch} == masked


@pytest.mark.parametrize("stop", [1, 4, 5, 7])
def test_rounds_resume_as_if_never_stopped(docs, cli, at_step, stop):
    common = f"{TRAIN} --steps 12 --rounds 2 --quantile 0.7 --save-every 3"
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
    assert steps == [(0, 23), (1, 4), (2, 4)]


@pytest.mark.parametrize(
    ("options", "expected"),
    [("", {0: 4, 1: 4, 2: 4, 3: 4}), ("--rounds 1 --output cut --quantile 0.5", {2: 23})],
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
        ("--rounds 4 --output o --quantile 0.5", "at least 5 steps"),
        ("--rounds 1 --output o --quantile 0.5 --losses l.jsonl", "works in the database"),
        ("--rounds 1 --output o --quantile 0.5 --group-by topic", 'no column "topic"'),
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
