"""predict gives what fastText gives."""

import json
import random

import numpy as np
import pytest

from pg_curate.classifiers.load import load_classifier
from support.classifiers import create_classifier, model_bytes
from support.data import records
from support.sql import create, rows, value

fasttext = pytest.importorskip("fasttext")

TOLERANCE = 1e-4
# The steepest step of the sigmoid that fastText looks up for one-vs-all.
SIGMOID_STEP = 1 / 128

WORDS = [
    *(
        "a",
        "I",
        "the",
        "of",
        "cat",
        "cats,",
        "Straße",
        "naïve",
        "привет",
        "我们喜欢音乐",
        "é",
        "😀",
    ),
    *("sixteen_bytes_ab", "sixteen_bytes_abc", "sixteen_bytes_abd", "<", ">", "<s>", "</s>x"),
    *("a\u00a0b", "a\u2028b", "a\x1cb", "\x08", "\x0e", "__label_"),
]
AWKWARD = ["", " ", "\n\n", "</s>", "cat </s> the", "__label__0", "the __label__new cat"]
# These words are not repeated: fastText's own sum drifts when it adds one row thousands of times.
AWKWARD += ["x" * 64, f"the {'x' * 127} cat", "é" * 300]


def random_texts(rng, count):
    def word():
        if rng.random() < 0.7:
            return rng.choice([*WORDS, "__label__0", "__label__other", "#1"])
        return "".join(rng.choices("abcé字😀", k=rng.randint(1, 9)))

    def text():
        size = rng.choice([1, 2, 3, 10, 30, 255, 256, 257, 700])
        gaps = rng.choices([" ", "  ", *"\n\t\r\v\f"], [20, 1, 1, 1, 1, 1, 1], k=size)
        return "".join(gap + word() for gap in gaps)[rng.randint(0, 1) :]

    return [*AWKWARD, *(text() for _ in range(count))]


def our_predictions(db, texts, k):
    create(db, "texts", "id integer, text text", enumerate(texts))
    found = [[] for _ in texts]
    query = """SELECT id, label, probability
               FROM texts, curate.predict('model', text, %s) WITH ORDINALITY
               ORDER BY id, ordinality"""
    for key, label, probability in rows(db, query, k):
        found[key].append((label, probability))
    return found


def check(db, dsn, path, texts, k, stepped=False):
    """Compare the k best labels of each text, and return the very best."""
    load_classifier(dsn, "model", str(path), replace=True)
    model = fasttext.load_model(str(path))
    best, stepped_over = [], 0
    for text, ours, only in zip(
        texts, our_predictions(db, texts, k), our_predictions(db, texts, 1), strict=True
    ):
        # The wrapper of this method does not work with NumPy 2.
        line = text.replace("\n", " ") + "\n"
        theirs = {
            label.removeprefix("__label__"): probability
            for probability, label in model.f.predict(line, -1, 0.0, "strict")
        }
        assert only == ours[:1]
        assert len(ours) == (min(k, len(model.labels)) if theirs else 0)
        assert ours == sorted(ours, key=lambda pair: -pair[1])
        if not theirs:
            continue
        # Hierarchical softmax leaves out the labels under 1e-5.
        worst = max(abs(probability - theirs.get(label, 0)) for label, probability in ours)
        if stepped and TOLERANCE < worst < SIGMOID_STEP + TOLERANCE:
            stepped_over += 1
            continue
        assert worst < TOLERANCE, text[:99]
        # Labels that differ by less than single precision can hold are a tie to fastText.
        best.append(ours[0][0])
        assert theirs[best[-1]] == pytest.approx(max(theirs.values()), rel=1e-6), text[:99]
    assert stepped_over <= len(texts) // 30
    return best


@pytest.mark.parametrize("loss", ["softmax", "hs", "ova", "ns"])
def test_random_models(db, dsn, tmp_path, loss):
    rng = random.Random(loss)
    for nlabels, dim in [(1, 3), (2, 1), (2, 100), (3, 1), (5, 4), (10, 9), (23, 100), (40, 13)]:
        minn, maxn = rng.choice([(0, 0), (0, 2), (1, 1), (1, 3), (2, 4), (3, 6), (4, 2)])
        content = model_bytes(
            [str(n) for n in range(nlabels)],
            ["</s>"] * (rng.random() < 0.8) + rng.sample(WORDS, 20),
            counts=sorted(rng.choices([1, 1, 2, 2, 3, 4, 50], k=nlabels), reverse=True),
            loss=loss,
            dim=dim,
            bucket=rng.choice([1, 64, 1009]),
            word_ngrams=rng.choice([1, 2, 3, 5]),
            minn=minn,
            maxn=maxn,
            prefix=rng.choice(["__label__", "__label__", "#"]),
            version=rng.choice([11, 12, 12, 12]),
            scale=2 / dim**0.25,
            seed=rng.getrandbits(32),
        )
        (path := tmp_path / "model.bin").write_bytes(content)
        check(db, dsn, path, random_texts(rng, 30), 99, stepped=loss in ("ova", "ns"))


def test_ties_fall_as_in_fasttext(db, dsn, tmp_path):
    for loss in ("softmax", "ova"):
        (path := tmp_path / "model.bin").write_bytes(model_bytes("abc", loss=loss, scale=0))
        ((_, theirs),) = fasttext.load_model(str(path)).f.predict("w1\n", 1, 0.0, "strict")
        assert check(db, dsn, path, ["w1"], 3) == [theirs.removeprefix("__label__")] == ["c"]


@pytest.mark.parametrize(
    ("nlabels", "training", "quantizing"),
    [
        (2, {"wordNgrams": 2}, {}),
        (2, {"wordNgrams": 1}, {"qnorm": True}),
        (5, {"loss": "hs", "minn": 2, "maxn": 4}, {"cutoff": 700, "qnorm": True, "dsub": 3}),
        (5, {"loss": "ova", "wordNgrams": 3}, {"cutoff": 600, "dsub": 4}),
        (5, {"loss": "ns", "wordNgrams": 2, "minn": 3, "maxn": 3}, {"dsub": 16}),
        (300, {"wordNgrams": 2, "epoch": 20}, {"qout": True, "qnorm": True, "cutoff": 500}),
    ],
)
def test_trained_models(db, dsn, tmp_path, nlabels, training, quantizing):
    rng = random.Random(0)

    def text(label):
        return " ".join(f"wörd{(label * 161 + int(rng.gauss(0, 50))) % 400}" for _ in range(12))

    lines = (f"__label__{n % nlabels} {text(n % nlabels)}\n" for n in range(1500))
    (data := tmp_path / "train.txt").write_text("".join(lines), encoding="utf-8")
    # With fewer threads, fastText 0.9.3 leaves part of its input matrix uninitialised.
    options = {"dim": 10, "bucket": 1000, "lr": 0.3, "thread": 11, "verbose": 0}
    model = fasttext.train_supervised(str(data), **options, **training)
    texts = [text(n) for n in range(60)] + random_texts(rng, 10)
    stepped = training.get("loss") in ("ova", "ns")
    model.save_model(str(tmp_path / "model.bin"))
    assert len(set(check(db, dsn, tmp_path / "model.bin", texts, 5, stepped))) > 1
    model.quantize(**quantizing)
    model.save_model(str(tmp_path / "model.ftz"))
    assert len(set(check(db, dsn, tmp_path / "model.ftz", texts, 5, stepped))) > 1


def test_pruning_that_keeps_no_ngrams(db, dsn, tmp_path):
    content = model_bytes("abc", ["</s>", *(f"w{n}" for n in range(400))], minn=2, maxn=3)
    (tmp_path / "model.bin").write_bytes(content)
    model = fasttext.load_model(str(tmp_path / "model.bin"))
    weights = model.get_input_matrix()
    weights[401:] = 0
    model.set_matrices(weights, model.get_output_matrix())
    model.quantize(cutoff=300)
    model.save_model(str(tmp_path / "model.ftz"))
    texts = [f"w{n} w{n * 7} other" for n in range(50)]
    assert set(check(db, dsn, tmp_path / "model.ftz", texts, 3)) == set("abc")


def test_languages_of_real_text(db, dsn, shared_data):
    path = str(shared_data / "models/lid.176.ftz")
    texts = [row["text"] for name in ("xquad", "ntrex") for row in records(shared_data, name)]
    texts += [row["text"] for row in records(shared_data, "dclm")[::10]]
    load_classifier(dsn, "model", path, replace=False)
    lines = [text.replace("\n", " ") + "\n" for text in texts]
    labels, probabilities = fasttext.load_model(path).f.multilinePredict(lines, 1, 0.0, "strict")
    ours = [best for (best,) in our_predictions(db, texts, 1)]
    assert [[f"__label__{label}"] for label, _ in ours] == labels
    assert np.abs(np.ravel(probabilities) - [p for _, p in ours]).max() < TOLERANCE


def test_earlier_texts_change_no_bit(db, connect):
    # So wide a model has a cache of few words, which the texts overflow.
    create_classifier(db, "model", [str(n) for n in range(300)], dim=1000, maxn=3, scale=0.3)
    rng = random.Random(0)
    texts = [" ".join(f"w{rng.randrange(9000)}" for _ in range(300)) for _ in range(30)]
    assert our_predictions(db, texts, 2) == our_predictions(connect(), texts[::-1], 2)[::-1]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"loss": "softmax", "dim": 20}, "76df42d99ff2a45a60e870ce7efa479f"),
        ({"loss": "hs", "dim": 3}, "88c72e177d0d6a686ebecb5201de6827"),
        ({"loss": "ova", "dim": 7}, "5d5a6819137b173bc464a84b5e597c26"),
    ],
)
def test_every_processor_gives_these_bits(db, options, expected):
    create_classifier(db, "model", "abcdef", minn=2, maxn=4, **options)
    found = our_predictions(db, [" ".join(f"w{n * n % 97}" for n in range(n)) for n in (3, 999)], 6)
    assert value(db, "SELECT md5(%s)", json.dumps(found)) == expected
