"""train --prune focus, and the weights of its outputs."""

import re
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from pg_curate import CorpusDataset

FOCUS = "train docs --losses losses --prune focus --batch-size 4 --lr 0.02"
WEIGHTS = "SELECT id::bigint, lower(span), upper(span), weight FROM curate.loss_weights('{}')"


def interrupt():
    raise KeyboardInterrupt


def weights_of(db, output):
    return {(key, (a, b)): weight for key, a, b, weight in db.execute(WEIGHTS.format(output))}


def assert_trained_by(db, batches, output):
    query = "SELECT id, lower(span), upper(span), tokens FROM losses"
    tokens = {(key, (a, b)): count for key, a, b, count in db.execute(query)}
    found = {(key, span): w / tokens[key, span] for batch in batches for key, span, w in batch}
    assert {fact: w for fact, w in found.items() if w != 1} == weights_of(db, output)
    assert len(set(found.values())) > 1


def test_facts_train_by_the_weights_of_the_last_round(marked_docs, cli, trained):
    said = cli(f"{FOCUS} --batch-size 23 --steps 3 --rounds 2 --save out --output cut")
    assert "round 1: cut_r1 has 23 of 23 rows; of 46 facts" in said
    assert_trained_by(marked_docs, trained[1:2], "cut_r1")
    query = "SELECT (arguments->>'progress')::float8 FROM curate.selections ORDER BY 1"
    assert marked_docs.execute(query).fetchall() == [(10 / 27,), (20 / 27,)]


def test_weights_come_through_a_chain_a_view_and_exports(marked_docs, cli, trained, model_dir):
    db = marked_docs
    cli("score docs --losses losses")
    db.execute("""
        SELECT curate.focus('docs', 'losses', 'f', progress => 0.5);
        SELECT curate.dedup('f', 'g'); CREATE VIEW mine AS SELECT * FROM g""")
    cli("train mine --losses losses --run again --save out --steps 1 --batch-size 23")
    assert_trained_by(db, trained, "f")
    rows = list(CorpusDataset("g"))
    for name in "g.jsonl", "g.parquet":
        cli(f"export g {name}")
        assert list(CorpusDataset(name)) == rows
    assert not any(row.weights for row in CorpusDataset("g", facts=False))


def test_rounds_on_an_output_of_focus_train_by_what_the_chain_weighs(marked_docs, cli, trained):
    cli("score docs --losses losses --run first")
    marked_docs.execute(
        "SELECT curate.focus('docs', 'losses', 'f', run => 'first', progress => 0.5)"
    )
    cli(
        f"{FOCUS} --batch-size 23 --steps 3 --rounds 2 --save out --output cut".replace("docs", "f")
    )
    assert_trained_by(marked_docs, trained[1:2], "cut_r1")


def test_answers_are_scored_once_and_trained_on_as_kept(docs, cli, trained):
    docs.execute(r"""
        UPDATE docs SET text = regexp_replace(text, '\..*', '');
        INSERT INTO docs SELECT id + 100, text FROM docs""")
    cli(f"{FOCUS} --answer-after ' in' --steps 30 --rounds 2 --save out --output cut")
    counts = dict(docs.execute("SELECT step, count(correct) FROM losses GROUP BY 1"))
    assert counts == {10: 23, 20: 23, 30: 46}
    kept = {key for (key,) in docs.execute("SELECT id FROM cut_r1")}
    assert {key for batch in trained[10:20] for key, _, _ in batch} == kept
    assert len(kept) < 23


@pytest.mark.parametrize("form", ["--find-facts", "--answer-after ' in'"])
def test_focus_resumes_to_the_same_weights(docs, cli, at_step, form):
    train = f"{FOCUS} {form} --steps 12 --rounds 2 --save-every 3"
    cli(f"{train} --run a --save a --output a")
    for stop in 5, 7, 10:
        at_step(stop, interrupt)
        cli(f"{train} --run b --save b --output b", status=130)
    cli(f"{train} --run b --save b --output b")
    query = "SELECT step, id, span, loss, correct FROM losses WHERE run = %s ORDER BY 1, 2, 3"
    assert docs.execute(query, ["a"]).fetchall() == docs.execute(query, ["b"]).fetchall()
    torch.testing.assert_close(*(load_file(f"{n}/model.safetensors") for n in "ab"), rtol=0, atol=0)


def test_long_answers_are_refused_before_training(docs, cli, tmp_path):
    docs.execute("UPDATE docs SET text = text || repeat('x', 33)")
    said = cli(f"{FOCUS} --answer-after ' in' --steps 4 --rounds 1 --save out --output c", status=1)
    assert "most have over 32 tokens" in said
    assert not (tmp_path / "out").exists()


def test_the_manuals_recipe(docs, cli, model_dir):
    manual = (Path(__file__).parents[3] / "docs/training.md").read_text()
    commands, query = manual.split("## More facts")[1].split("```")[1:4:2]
    commands = re.findall(r"pg-curate (train .*)", commands.replace("\\\n", ""))
    assert len(commands) == 2
    small = f"--model {model_dir} --tokenizer {model_dir} --steps 10 --batch-tokens 40"
    right = [int(re.search(r"; (\d+) right\n", cli(f"{each} {small}"))[1]) for each in commands]
    (facts,) = docs.execute("SELECT sum(cardinality(curate.find_facts(text))) FROM docs").fetchone()
    assert docs.execute(query.removeprefix("sql")).fetchall() == [(facts, *right)]
