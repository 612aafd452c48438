"""Small fastText models with random weights, written without fastText."""

import hashlib
import struct
import tempfile
from pathlib import Path

import numpy as np

from pg_curate.classifiers.fasttext_file import Model
from pg_curate.classifiers.stored_form import StoredForm
from support.sql import create

LOSSES = {"hs": 1, "ns": 2, "softmax": 3, "ova": 4}
WORDS = ["</s>", *(f"w{n}" for n in range(40))]


def model_bytes(
    labels=("hq", "lq"),
    words=WORDS,
    *,
    counts=None,
    loss="softmax",
    dim=4,
    bucket=50,
    word_ngrams=2,
    minn=0,
    maxn=0,
    prefix="__label__",
    version=12,
    kind=3,
    scale=2.0,
    seed=0,
    matrices=None,
):
    """The content of a .bin file."""
    names = [*words, *(prefix + label for label in labels)]
    counts = [1] * len(words) + list(counts or range(len(labels), 0, -1))
    settings = (dim, 5, 5, 1, 5, word_ngrams, LOSSES[loss], kind, bucket, minn, maxn, 100, 1e-4)
    parts = [
        struct.pack("<14id", 793712314, version, *settings),
        struct.pack("<3i2q", len(names), len(words), len(labels), sum(counts), -1),
    ]
    for number, (name, count) in enumerate(zip(names, counts, strict=True)):
        ending = struct.pack("<xqb", count, number >= len(words))
        parts.append(name.encode(errors="surrogateescape") + ending)
    rng = np.random.default_rng(seed)
    shapes = [(len(words) + bucket, dim), (len(labels), dim)]
    for matrix in matrices or [rng.normal(0, scale, shape) for shape in shapes]:
        parts.append(struct.pack("<?2q", False, *matrix.shape) + matrix.astype("<f4").tobytes())
    return b"".join(parts)


def keyword_model(**keywords):
    """A model that gives each label by the share of its one keyword among all the keywords."""
    size = len(keywords)
    options = {"dim": size, "bucket": 0, "word_ngrams": 1}
    matrices = [np.eye(size), 5 * np.eye(size)]
    return model_bytes(list(keywords), list(keywords.values()), matrices=matrices, **options)


def stored_form(content):
    """The header and the body that load-classifier makes of a model."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.bin")).write_bytes(content)
        with path.open("rb") as file:
            form = StoredForm(Model(file))
            body = b"".join(form.body())
    return form.header(hashlib.sha256(body).digest()), body


def create_classifier(db, table, *arguments, **options):
    """Make a classifier of `model_bytes`, or replace its model."""
    chunks = enumerate(stored_form(model_bytes(*arguments, **options)))
    create(db, table, "chunk integer PRIMARY KEY, data bytea NOT NULL", chunks)
