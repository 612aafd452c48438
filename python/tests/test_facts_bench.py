"""The experiments on facts measure what they say: honest questions, and blind controls."""

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

from bench.evidence import cache  # noqa: E402
from bench.facts import command, corpora, model, runs  # noqa: E402
from support.sql import column, rows  # noqa: E402

SHAPE = model.Shape(vocabulary=40, outputs=32, context=7, width=16, hidden=48)


def answers(texts):
    return [text[start:end] for text, spans in texts for start, end in spans]


def test_chances_of_all_answers_sum_to_one_and_one_is_right():
    """A model that could see a token while predicting it would fail this."""
    pairs = torch.cartesian_prod(torch.arange(32), torch.arange(32))
    tokens = torch.cat([torch.arange(6).expand(len(pairs), -1), pairs], dim=1)
    losses, right = model.Transformer(SHAPE, seed=0)(tokens, 2)
    assert (-losses).exp().sum().item() == pytest.approx(1, abs=1e-4)
    assert right.sum() == 1


def test_a_question_asks_a_trained_fact_in_other_words():
    corpus = corpora.biographies(1, 50)
    assert not {text for text, _ in corpus.questions} & {text for text, _ in corpus.rows}
    for number, question in enumerate(corpus.questions):
        assert answers(corpus.rows[3 * number : 3 * number + 3]) == 3 * answers([question])


def test_a_quiz_asks_of_nobody_in_its_primer():
    known = " ".join(text for text, _ in corpora.primer(1, 200).rows)
    quiz = corpora.quiz(1, 100, 200)
    assert len(quiz.rows) == 100
    for text, _ in quiz.rows:
        assert " ".join(text.split()[4:7]) not in known
        assert set(text.split()) <= set(known.split())


@pytest.mark.parametrize(("arm", "amount", "chosen"), [("one copy", None, 100), ("random", 33, 33)])
def test_a_control_chooses_as_many_as_it_is_told(dsn, arm, amount, chosen):
    with runs.workspace(dsn) as db:
        runs.load(db, "corpus", corpora.phone_book(1, 100, 0.5).rows)
        runs.choose_blindly(db, runs.Run(1, arm, 0.01, amount), runs.ANSWER)
        assert rows(db, "SELECT count(*), count(DISTINCT text) FROM control") == [(chosen, chosen)]


@pytest.mark.parametrize("weight", [4, 16])
def test_a_control_weighs_facts_alike(dsn, weight):
    with runs.workspace(dsn) as db:
        runs.load(db, "corpus", corpora.biographies(1, 50).rows)
        runs.choose_blindly(db, runs.Run(1, f"all weigh {weight}", 0.01), "spans")
        weights = column(db, "SELECT weight FROM curate.loss_weights('control')")
    assert len(weights) == 300
    assert weights.count(weight) >= 299


def test_a_run_of_focus_through_the_command(dsn, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "FOLDER", tmp_path)
    setup = command.FromScratch("biographies", 4, 16, 10, ("--batch-size", 12))
    with runs.workspace(dsn) as db:
        found = setup.outcome(runs.Run(1, "focus", 0.02), db, dsn)
    assert found.asked == 8
    assert 0 < found.chosen <= 24
    assert 0 < found.other_loss < 5
