"""Rounds on a corpus that is larger than a stretch, and facts found in plain text."""

import re

import pytest

TRAIN = "train docs --losses losses --save out --output cut --no-final-score"


@pytest.fixture
def many(docs):
    """As docs, with 120 rows."""
    docs.execute("""
        DELETE FROM docs;
        INSERT INTO docs SELECT n, 'so ' || n || ' lives in Oslo.' || repeat(' So on.', n % 5)
        FROM generate_series(1, 120) n""")
    return docs


def ids(batches):
    """List the rows of batches in order, each once for each batch that it is in."""
    return [key for batch in batches for key in dict.fromkeys(key for key, _, _ in batch)]


def scored(db, step):
    return {key for (key,) in db.execute("SELECT id FROM losses WHERE step = %s", [step])}


def test_one_epoch_sees_each_row_once_and_scores_only_what_it_reads(many, cli, trained):
    said = cli(f"{TRAIN} --find-facts --steps 30 --batch-size 4 --rounds 4 --quantile 0.5")
    assert sorted(ids(trained)) == list(range(1, 121))
    assert "warning" not in said.lower() and "prune:" not in said
    for step in range(6, 30, 6):
        stretch = trained[step : step + 6]
        assert scored(many, step) == set(ids(stretch))
        facts = many.execute(
            f"SELECT loss, id, lower(span), upper(span) FROM losses WHERE step = {step}"
        )
        ranked = [fact[1:] for fact in sorted(facts)]
        weighted = {(key, *span) for batch in stretch for key, span, weight in batch if weight}
        assert len(ranked) == 48 and weighted == set(ranked[:24])
    assert "24 of 48 scored facts" in said


@pytest.mark.parametrize(
    "options",
    ["--batch-size 2 --method head", "--batch-size 2 --min-probability 0", "--batch-tokens 40"],
)
def test_dropped_rows_are_passed_over_and_none_comes_twice(many, cli, trained, options):
    cli(f"{TRAIN} --steps 12 --rounds 2 --quantile 0.5 --rank-by sum {options}")
    assert len(trained) == 12
    assert len(ids(trained)) == len(set(ids(trained)))
    for number, step in (1, 4), (2, 8):
        kept = {key for (key,) in many.execute(f"SELECT id FROM cut_r{number}")}
        assert set(ids(trained[step : step + 4])) <= kept & scored(many, step)
        assert scored(many, step).isdisjoint(ids(trained[:step]))
        assert len(scored(many, step)) < 80


def test_a_job_that_resumes_with_larger_batches_scores_more(many, cli, at_step, trained):
    train = f"{TRAIN} --find-facts --steps 8 --save-every 1 --rounds 1 --quantile 0.5"

    def interrupt():
        raise KeyboardInterrupt

    at_step(6, interrupt)
    cli(f"{train} --batch-size 2", status=130)
    cli(f"{train} --batch-size 5")
    assert len(set(ids(trained))) == 6 * 2 + 2 * 5
    assert scored(many, 6) == set(ids(trained[6:]))


def test_text_without_facts_trains_as_it_is(many, cli, trained, tmp_path):
    many.execute("UPDATE docs SET text = '東京に住んでいる' || repeat('。', id::int % 3)")
    train = "train docs --losses losses --steps 4 --find-facts"
    assert "found no facts in docs" in cli(f"{train} --save plain")
    cli("train docs --losses losses --steps 4 --save whole --run b")
    assert len({(tmp_path / n / "model.safetensors").read_bytes() for n in ("plain", "whole")}) == 1
    many.execute("UPDATE docs SET text = 'It was 1815, 1816, 1817' WHERE id <= 10")
    assert "facts in only 10 of 120 rows" in cli("score docs --losses losses --find-facts")


@pytest.mark.parametrize(
    "rule",
    [
        "--rounds 1 --output cut --quantile 0.5",
        "--rounds 1 --output cut --prune focus",
        "--prune online --quantile 0.5",
    ],
)
def test_facts_that_cover_next_to_nothing_are_not_trained_by(many, cli, tmp_path, rule):
    many.execute("UPDATE docs SET text = repeat('वह शहर में रहता है ', 10) || 'सन् 1815 में'")
    said = cli(f"train docs --losses losses --save out --steps 4 --find-facts {rule}", status=1)
    assert "cover only 2.0% of docs" in said
    assert not (tmp_path / "out").exists()


def test_a_reference_run_and_a_low_quantile_reach_prune(many, cli):
    cli("score docs --losses losses --run small --from-scratch --seed 1 --find-facts")
    options = "--reference-run small --low-quantile 0.25 --quantile 0.75"
    said = cli(f"{TRAIN} --find-facts --steps 4 --rounds 1 {options}")
    assert re.search(r" 1[67] of 32 scored facts", said)
    (arguments,) = many.execute("SELECT arguments FROM curate.selections").fetchone()
    assert (arguments["reference_run"], arguments["low_quantile"]) == ("small", 0.25)


def test_a_warning_of_prune_comes_with_its_hint(many, cli):
    many.execute("UPDATE docs SET text = repeat('x', 1 + id::int % 2 * 50)")
    said = cli(f"{TRAIN} --steps 2 --rounds 1 --quantile 0.3 --rank-by sum --score-all")
    assert "per_token" in said
    assert " of 3,120 scored tokens" in said
