"""What a training job costs beside its model, at one size and at ten times that."""

import contextlib
import io
import multiprocessing
import tempfile
import time
import tracemalloc
from collections import Counter
from collections.abc import Iterator
from itertools import cycle, islice
from typing import Any
from unittest import mock

import psutil
from psycopg.types.json import Jsonb
from transformers import AutoTokenizer

from bench.common import (
    Connection,
    Server,
    load_table,
    print_table,
    read_rows,
    scalar,
    start_server,
)
from bench.speed.recording import PRETRAINED, small_model
from bench.speed.shared import copy_tenfold
from pg_curate import LossWriter, cli
from pg_curate.training import Collator, sources
from pg_curate.training.corpus import Corpus
from pg_curate.training.job import Job
from pg_curate.training.loop import Training
from pg_curate.training.rounds import Rounds
from pg_curate.training.share import Share
from pg_curate.training.stream import Batcher

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROUNDS = 3
STEPS = 8
RANKS = 8

Figures = dict[str, str]


@contextlib.contextmanager
def watched(owner: type, method: str) -> Iterator[list[tuple[float, Any]]]:
    """Collect the seconds that each call of a method takes, and its result's rows if it has any."""
    original, calls = getattr(owner, method), []

    def watch(*args: Any) -> Any:
        start = time.perf_counter()
        result = original(*args)
        calls.append((time.perf_counter() - start, [row.id for row in getattr(result, "rows", ())]))
        return result

    with mock.patch.object(owner, method, watch):
        yield calls


def train(server: Server, table: str, model: str, options: str) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()) as said:
        places = ["--model", model, "--save", folder, "--dsn", server.dsn]
        if cli.main([*f"train {table} --run r --no-final-score {options}".split(), *places]):
            raise RuntimeError(said.getvalue())


def total(calls: list[tuple[float, Any]]) -> float:
    return sum(seconds for seconds, _ in calls)


def one_epoch(server: Server, table: str, model: str, scale: int, rule: str) -> Figures:
    """Train for one epoch in rounds, on the facts that curate.find_facts finds."""
    run = f"{table}_{rule.split()[0].strip('-')}"
    with server.connect() as db:
        rows = scalar(db, f"SELECT count(*) FROM {table}")
        steps = STEPS * scale
        options = f"--find-facts --losses {run}_losses --output {run}_cut --rounds {ROUNDS} {rule}"
        with (
            watched(Training, "_draw") as draws,
            watched(Training, "_step") as updates,
            watched(Rounds, "_hold") as rounds,
            watched(Rounds, "_prune") as prunes,
        ):
            train(server, table, model, f"{options} --steps {steps} --batch-size {rows // steps}")
        scored = scalar(db, f"SELECT count(DISTINCT (step, id)) FROM {run}_losses")
        size = scalar(
            db, f"SELECT pg_total_relation_size('{run}_losses') / count(*) FROM {run}_losses"
        )
    seen = Counter(Counter(key for _, keys in draws for key in keys).values())
    return {
        "rows": f"{rows:,}",
        "rows trained on exactly once": f"{seen[1] / rows:.1%}",
        "rows scored, for each row of the corpus": f"{scored / rows:.2f}",
        "a round, with its scoring": f"{total(rounds) / ROUNDS:.2f} s",
        "the server, in the first and the last": f"{prunes[0][0]:.2f} s, {prunes[-1][0]:.2f} s",
        "a step's time spent waiting for its batch": f"{total(draws) / total(updates):.1%}",
        "bytes a loss, with its index": str(size),
    }


def chatting(server: Server, table: str, model: str) -> Figures:
    """Read chats and train a few steps on them."""
    tracemalloc.start()
    with sources.opened(Corpus([table], server.dsn)) as source:
        share = Share(source.share(0, 1))
    held = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    with (
        watched(Job, "check_chats") as checks,
        watched(Training, "_draw") as draws,
        watched(Training, "_step") as updates,
    ):
        train(server, table, model, f"--losses losses --steps {STEPS} --batch-size 2")
    return {
        "chats": f"{share.chats:,}",
        "the most that Python held while reading them": f"{held / 1e6:.1f} MB",
        "checking them before the first step": f"{total(checks):.2f} s",
        "a step": f"{1000 * total(updates) / STEPS:.0f} ms",
        "a step's time spent waiting for its batch": f"{total(draws) / total(updates):.1%}",
    }


def load_chats(db: Connection, table: str, count: int) -> None:
    """Make chats of GSM8K's questions and their worked answers."""
    parts = (row["text"].partition("? ") for row in read_rows("targets/gsm8k"))
    pairs = [(question + "?", answer) for question, _, answer in parts if answer]
    rows = []
    for key, pair in enumerate(islice(cycle(pairs), count)):
        turns = [
            {"role": r, "content": c} for r, c in zip(("user", "assistant"), pair, strict=True)
        ]
        rows.append({"id": key, "text": " ".join(pair), "meta": Jsonb({"messages": turns})})
    load_table(db, table, rows, {"meta": "jsonb"})


def reading(server: Server, table: str, tokenizer: Any) -> Figures:
    """Read a corpus as one rank of several and as the only one, and cut it into steps."""
    corpus = Corpus([table], server.dsn, find_facts=True)
    figures = {}
    for ranks in 1, RANKS:
        start = time.perf_counter()
        with sources.opened(corpus) as source:
            share = Share(source.share(0, ranks))
        took, size = time.perf_counter() - start, share.rows.sizes().sum() / 1e6
        figures[f"reading, as one rank of {ranks}"] = f"{size:.1f} MB in {took:.2f} s"
    for option, tokens in ("--batch-size 8", None), ("--batch-tokens 2048", 2048):
        batcher = Batcher(Collator(tokenizer), 8, tokens)
        groups = batcher.groups(enumerate(share.rows[index] for index in share.epoch))
        sizes = [sum(row.size for row in rows) for _, rows in groups]
        full = sizes[:-1] or sizes
        figures[f"tokens a step with {option}"] = f"{min(full):,} to {max(full):,}"
    return figures


def writing(dsn: str, losses: int) -> Figures:
    """Record one step's losses, and watch this process's memory."""
    memory = psutil.Process().memory_info
    before = peak = memory().rss
    spans = [(start, start + 5) for start in range(0, 100, 10)] * 100
    with LossWriter("losses", str(losses), dsn=dsn) as writer:
        for first in range(0, losses, len(spans)):
            ids = [(first + i) // 10 for i in range(len(spans))]
            writer.write(0, ids, [1.0] * len(ids), [2] * len(ids), [bytes(16)] * len(ids), spans)
            peak = max(peak, memory().rss)
    return {
        "losses in one step": f"{losses:,}",
        "the writer's memory": f"{(peak - before) / 1e6:.0f} MB",
    }


def show(title: str, columns: dict[str, Figures]) -> None:
    names = next(iter(columns.values()))
    rows = ([name, *(figures[name] for figures in columns.values())] for name in names)
    print_table(title, ["", *columns], rows)


def main(quick: bool) -> None:
    facts = read_rows("facts/bear")[: STEPS * (2 if quick else 30)]
    pages = read_rows("corpora/wikipedia")[:: 20 if quick else 4]
    tokenizer = AutoTokenizer.from_pretrained(PRETRAINED)
    with start_server() as server, tempfile.TemporaryDirectory() as model:
        with server.connect() as db:
            for table, rows in ("facts", facts), ("pages", pages):
                load_table(db, table, rows)
                copy_tenfold(db, table, f"{table}_10")
            for table, scale in ("chats", 1), ("chats_10", 10):
                load_chats(db, table, scale * (20 if quick else 600))
            db.execute("SELECT curate.create_loss_table('facts', 'losses')")
        usual = 10_000 if quick else 100_000
        # A process each, so that neither reuses memory that the other has freed.
        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            written = pool.starmap(writing, [(server.dsn, usual), (server.dsn, 10 * usual)], 1)
        show("Recording a scoring pass", dict(zip(["1×", "10×"], written, strict=True)))
        read = {
            "1×": reading(server, "pages", tokenizer),
            "10×": reading(server, "pages_10", tokenizer),
        }
        show("Reading Wikipedia and finding its facts", read)
        network, small = small_model([row["text"] for row in facts], tokenizer)
        small.chat_template = AutoTokenizer.from_pretrained(CHAT_MODEL).chat_template
        for part in network, small:
            part.save_pretrained(model)
        epochs = {
            f"{rule}, {scale}×": one_epoch(server, table, model, scale, rule)
            for rule in ("--prune focus", "--quantile 0.5")
            for table, scale in (("facts", 1), ("facts_10", 10))
        }
        show(f"One epoch of BEAR in {ROUNDS} rounds", epochs)
        chats = {"1×": chatting(server, "chats", model), "10×": chatting(server, "chats_10", model)}
        show("Chats in SmolLM2's template, for one layer of width 32", chats)
