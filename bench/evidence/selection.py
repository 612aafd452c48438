"""Do models trained on text with a lower UCE predict held-out target text better?"""

from collections.abc import Iterator
from dataclasses import astuple
from statistics import correlation, mean, stdev
from typing import NamedTuple

import numpy as np
from tokenizers import ByteLevelBPETokenizer

from bench.common import (
    Connection,
    Row,
    load_table,
    print_table,
    scalar,
    split_targets,
    start_server,
)
from bench.evidence.cache import cached
from bench.evidence.data import split_corpus, texts
from bench.evidence.dsir import log_weights
from bench.evidence.models import Recipe, mean_loss, train

RECIPE = Recipe(vocabulary=2048)
SEEDS = (0, 1, 2)
KEPT_SHARE = 0.2
TRAINING_WORDS = 200_000
END = "<end>"


class Run(NamedTuple):
    """What one model was trained on, and its losses in nats per token."""

    words: int
    tokens: int
    uce: float
    target_loss: float
    web_loss: float


def decontaminate(db: Connection, corpus: list[Row], fit: list[Row], held_out: list[Row]) -> int:
    """Load the text, make the view "clean" without any target's wording, and count its words."""
    for table, rows in {"corpus": corpus, "fit": fit, "held_out": held_out}.items():
        load_table(db, table, rows)
    db.execute("CREATE VIEW targets AS SELECT text FROM fit UNION ALL SELECT text FROM held_out")
    kept = scalar(db, "SELECT rows_out FROM curate.decontaminate('corpus', 'targets', 'clean')")
    words = scalar(db, "SELECT sum(curate.count_words(text))::bigint FROM clean")
    print(f"Decontamination kept {kept:,} of {len(corpus):,} documents, with {words:,} words")
    return words


def select_by_dsir(db: Connection, corpus: list[Row], fit: list[Row], budget: int) -> None:
    """Resample as DSIR does, by weight plus Gumbel noise, but up to a budget of words."""
    weights = cached(log_weights, texts(corpus), texts(fit))
    noise = np.random.default_rng(0).gumbel(size=len(corpus))
    priorities = [
        {"id": row["id"], "priority": weight + jitter}
        for row, weight, jitter in zip(corpus, weights, noise.tolist(), strict=True)
        if weight is not None
    ]
    load_table(db, "priorities", priorities, {"priority": "float8"})
    db.execute(f"""
        CREATE TABLE dsir AS
        SELECT id, text FROM (
            SELECT id, c.text,
                   sum(curate.count_words(c.text)) OVER (ORDER BY priority DESC, id) AS words
            FROM clean c JOIN priorities USING (id)) ranked
        WHERE words <= {budget}""")


def blend_corpus(db: Connection, percent: int) -> str:
    """Make a target in which the corpus's own words have this share, and return its name."""
    db.execute(f"""
        CREATE TABLE blend_{percent} AS
        SELECT curate.blend(words, weight) AS words
        FROM (SELECT curate.unigram_agg(text), {100 - percent} FROM fit
              UNION ALL SELECT curate.unigram_agg(text), {percent} FROM clean
             ) AS parts (words, weight)""")
    return f"blend_{percent}"


def select_by_uce(db: Connection, budget: int) -> None:
    query = "SELECT curate.uce_filter(%s, %s, %s, keep_words => %s, method => %s, unit => %s)"
    for step in [
        ("clean", "fit", "documents", budget, "priced", "document"),
        ("clean", "fit", "one_shot", budget, "one_shot", "document"),
        ("clean", "fit", "greedy", budget, "greedy", "line"),
        ("clean", "fit", "first_stage", 2 * budget, "greedy", "document"),
        ("first_stage", "fit", "two_stage", budget, "greedy", "line"),
        ("clean", "fit", "passages", budget, "priced", "passage"),
        ("clean", blend_corpus(db, 50), "blended_passages", budget, "priced", "passage"),
        ("clean", blend_corpus(db, 80), "blended_documents", budget, "greedy", "document"),
    ]:
        db.execute(query, step)


def draws(db: Connection, selection: str) -> Iterator[tuple[int, int, float, list[str]]]:
    """For each seed, yield it and the words, held-out UCE and texts of a random part."""
    sample = """
        SELECT words_out
        FROM curate.sample(%s, 'drawn', keep_words => %s, seed => %s, replace => true)"""
    uce = "SELECT curate.uce_agg(text, (SELECT curate.unigram_agg(text) FROM held_out)) FROM drawn"
    for seed in SEEDS:
        words = scalar(db, sample, selection, TRAINING_WORDS, seed)
        drawn = [text for (text,) in db.execute("SELECT text FROM drawn ORDER BY id")]
        yield seed, words, scalar(db, uce), drawn


def train_tokenizer(corpus: list[Row]) -> ByteLevelBPETokenizer:
    """Learn one vocabulary for all models, from text that no method has chosen."""
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(
        texts(corpus[::10]), RECIPE.vocabulary, show_progress=False, special_tokens=[END]
    )
    return tokenizer


def encode(tokenizer: ByteLevelBPETokenizer, documents: list[str]) -> list[int]:
    return [token for text in documents for token in tokenizer.encode(END + text).ids]


def losses(tokens: list[int], tests: list[list[int]], shape: tuple, seed: int) -> list[float]:
    recipe = Recipe(*shape)
    model = train(tokens, recipe, seed)
    return [mean_loss(model, test, recipe) for test in tests]


def report(runs: dict[str, list[Run]]) -> None:
    def spread(values: tuple[float, ...]) -> str:
        return f"{mean(values):.3f} ± {stdev(values):.3f}"

    columns = {name: list(zip(*group, strict=True)) for name, group in runs.items()}
    print_table(
        f"Models trained on equal words: mean ± standard deviation over {len(SEEDS)} seeds",
        ["Selection", "Words", "Tokens", "Held-out UCE", "Target loss", "Web loss"],
        (
            [name, f"{mean(words):,.0f}", f"{mean(tokens):,.0f}", *map(spread, measures)]
            for name, (words, tokens, *measures) in columns.items()
        ),
    )
    sets = {
        "every model": [run for group in runs.values() for run in group],
        "all but random": [run for name in runs if name != "random" for run in runs[name]],
    }
    print_table(
        "Held-out UCE against target loss",
        ["Over", "Models", "Pearson's r"],
        (
            [name, len(s), f"{correlation([r.uce for r in s], [r.target_loss for r in s]):.2f}"]
            for name, s in sets.items()
        ),
    )


def main() -> None:
    corpus, web = split_corpus()
    fit, held_out = split_targets()
    selections = {
        "random": "clean",
        "DSIR": "dsir",
        "priced, documents": "documents",
        "one_shot, documents": "one_shot",
        "greedy, lines": "greedy",
        "greedy, documents then lines": "two_stage",
        "passages": "passages",
        "passages, 50% corpus in the target": "blended_passages",
        "greedy, documents, 80% corpus in the target": "blended_documents",
    }
    with start_server("max_parallel_workers = 0") as server, server.connect() as db:
        budget = int(KEPT_SHARE * decontaminate(db, corpus, fit, held_out))
        select_by_dsir(db, corpus, fit, budget)
        select_by_uce(db, budget)
        samples = {name: list(draws(db, relation)) for name, relation in selections.items()}

    tokenizer = train_tokenizer(corpus)
    # Scoring every held-out row would take half as long as training.
    tests = [encode(tokenizer, texts(held_out[::2])), encode(tokenizer, texts(web[::4]))]
    runs: dict[str, list[Run]] = {name: [] for name in samples}
    for name, group in samples.items():
        for seed, words, uce, documents in group:
            tokens = encode(tokenizer, documents)
            measured = cached(losses, tokens, tests, astuple(RECIPE), seed)
            runs[name].append(Run(words, len(tokens), uce, *measured))
    report(runs)
