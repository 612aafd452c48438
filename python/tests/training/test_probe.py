"""pg-curate probe."""

import json
from pathlib import Path

import numpy as np
import pytest

from pg_curate.training.corpus import Corpus
from pg_curate.training.probe import paired_interval
from pg_curate.training.questions import read_questions


@pytest.fixture
def taught(docs, cli):
    """The model "out" knows where persons 1 to 4 live."""
    docs.execute(r"""
        DELETE FROM docs WHERE id > 4;
        UPDATE docs SET text = regexp_replace(text, '\..*', '');
        CREATE TABLE questions (id int PRIMARY KEY, question text, answer text[], part text);
        INSERT INTO questions VALUES
            (1, 'Person 1 lives in', '{Lima}', 'seen'),
            (2, 'Person 2 lives in ', '{Oslo,Zürich}', 'seen'),
            (3, 'Person 3 lives in', '{Oslo}', 'wrong'),
            (4, 'Person 4 lives in', '{Addis Lima}', 'wrong'),
            (5, 'Person 4 lives in', '{}', 'seen')""")
    cli("train docs --answer-after ' in' --losses l.jsonl --save out --steps 120 --lr 0.02")
    return docs


def test_shares_by_group_beside_another_model(taught, cli, model_dir):
    said = cli(f"probe questions --model out --against {model_dir} --by part --losses p --run a")
    assert 'left out 1 question without an "answer"' in said
    assert [" ".join(line.split()) for line in said.splitlines()[-3:]] == [
        "seen 2 100.0% 0.0% 50.0% +100.0% -19.3% to +100.0%",
        "wrong 2 0.0% 0.0% 50.0% +0.0% -49.0% to +49.0%",
        "all 4 50.0% 0.0% 50.0% +50.0% -16.6% to +83.2%",
    ]
    query = "SELECT facts, correct, gained, lost FROM curate.compare_runs('p', 'a', 'a_against')"
    assert taught.execute(query).fetchone() == (4, 2, 2, 0)

    query = (
        "COPY (SELECT question, to_json(answer) AS answer FROM questions WHERE id < 5) TO STDOUT"
    )
    with taught.cursor().copy(f"{query} (FORMAT csv, HEADER)") as copy:
        Path("q.csv").write_bytes(b"".join(copy))
    cli("export questions q.jsonl --text-column question")
    cli("load loaded q.jsonl --text-field question")
    for questions in "q.csv", "q.jsonl", "loaded":
        assert cli(f"probe {questions} --model out").split()[-4:] == ["all", "4", "50.0%", "50.0%"]


@pytest.mark.parametrize(
    ("record", "options", "message"),
    [
        ({"question": "a"}, "", 'no question with an "answer"'),
        ({"query": "a", "answer": "b"}, "", 'no text in "question"; its fields are query, answer'),
        ({"question": "a", "answer": {"text": "b"}}, "", "must be a text, a number, or a list"),
        ({"question": "a", "answer": 1}, "--by topic", 'has a "topic"'),
        ({"question": "a", "answer": 1}, "--losses l.jsonl", "go together"),
        ({"question": "a", "answer": 1}, "--losses l.jsonl --run r", 'needs an "id"'),
        ({"question": "a", "answer": 1}, "--chat", "template"),
    ],
)
def test_bad_questions(cli, model_dir, tmp_path, record, options, message):
    (tmp_path / "q.jsonl").write_text(json.dumps(record))
    assert message in cli(f"probe q.jsonl --model {model_dir} {options}", status=1)


def test_fields_in_capitals_and_years_as_floats():
    Path("q.jsonl").write_text('{"ID": 1, "Question": "When?", "Answer": [1984.0, 2.5], "T": 7}')
    assert read_questions(Corpus(["q.jsonl"]), "T") == [(1, "When?", ["1984", "2.5"], "7")]


@pytest.mark.parametrize(("gained", "lost", "count"), [(0.2, 0.1, 50), (0.03, 0.01, 400)])
def test_the_interval_covers_the_truth_19_times_in_20(gained, lost, count):
    draws = np.random.default_rng(0).multinomial(count, [gained, lost, 1 - gained - lost], 4000)
    intervals = [paired_interval(*draw[:2], count) for draw in draws]
    assert 0.935 < np.mean([low <= gained - lost <= high for low, high in intervals]) < 0.97
