"""Training and scoring with the `pg-curate` command, on a Llama of one layer.

The command is called in this process, since loading PyTorch takes as long as a run.
"""

import contextlib
import io
import json
import shutil
from dataclasses import astuple, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import LlamaConfig, PreTrainedTokenizerFast

from bench.common import Connection, scalar
from bench.evidence.cache import path_for
from bench.facts import corpora
from bench.facts.runs import (
    ANSWER,
    ROUNDS,
    SCHEMA,
    Outcome,
    Run,
    choose_blindly,
    facts_chosen,
    load,
)
from pg_curate import cli

END = "<end>"
HEAD_WIDTH, CONTEXT = 8, 64


def pg_curate(dsn: str, command: str, corpus: str, run: str, *flags: object) -> None:
    names = [f"{SCHEMA}.{corpus}", "--losses", f"{SCHEMA}.losses", "--run", run]
    with contextlib.redirect_stderr(io.StringIO()) as said:
        failed = cli.main([command, "--dsn", dsn, *names, *map(str, flags)])
    if failed:
        raise RuntimeError(said.getvalue())


def save_untrained(folder: Path, texts: list[str], vocabulary: int | None, width: int) -> None:
    """Save a config and a tokenizer: of whole words, or of `vocabulary` pieces."""
    tokenizer = Tokenizer(models.BPE() if vocabulary else models.WordLevel())
    common = {"special_tokens": [END], "show_progress": False}
    if vocabulary:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(vocab_size=vocabulary, initial_alphabet=alphabet, **common)
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        trainer = trainers.WordLevelTrainer(**common)
    tokenizer.train_from_iterator(texts, trainer)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=END).save_pretrained(folder)
    config = LlamaConfig(
        vocab_size=tokenizer.get_vocab_size(),
        max_position_embeddings=CONTEXT,
        hidden_size=width,
        intermediate_size=2 * width,
        num_hidden_layers=1,
        num_attention_heads=width // HEAD_WIDTH,
        tie_word_embeddings=True,
        initializer_range=width**-0.5,
        bos_token_id=0,
        eos_token_id=0,
    )
    # For so few positions, plain products are faster than PyTorch's attention kernel.
    settings = config.to_dict() | {"attn_implementation": "eager"}
    (folder / "config.json").write_text(json.dumps(settings))


def train(run: Run, db: Connection, dsn: str, folder: Path, spans: str, *flags: object) -> None:
    """Train on the table `corpus`. The folder appears once it holds the model and `notes.json`."""
    source, draft = "corpus", folder.with_suffix(".partial")
    rounds = ["--rounds", ROUNDS, "--output", f"{SCHEMA}.cut"]
    if run.arm == "focus":
        flags += ("--prune", "focus", *rounds)
    elif run.arm == "prune":
        flags += ("--quantile", run.amount, "--method", "head", *rounds)
    elif run.arm != "plain":
        choose_blindly(db, run, spans)
        source = "control"
    shutil.rmtree(draft, ignore_errors=True)
    flags += ("--lr", run.rate, "--seed", run.seed, "--no-final-score")
    pg_curate(dsn, "train", source, "train", *flags, "--save", draft, "--save-every", 10**6)
    notes = {
        "parameters": scalar(db, "SELECT parameters FROM losses_runs WHERE run = 'train'"),
        "chosen": facts_chosen(db, f"cut_r{ROUNDS}") if run.arm == "focus" else None,
    }
    (draft / "notes.json").write_text(json.dumps(notes))
    draft.rename(folder)


def examine(corpus: corpora.Corpus, db: Connection, dsn: str, folder: Path) -> Outcome:
    """Count a model's right answers, and measure its loss on other text."""
    load(db, "questions", corpus.questions)
    load(db, "other", [(text, []) for text in corpus.other])
    flags = "--model", folder, "--batch-tokens", 4096
    db.execute("DROP TABLE IF EXISTS losses, losses_runs CASCADE")
    pg_curate(dsn, "score", "questions", "questions", *flags, "--spans-column", "spans")
    pg_curate(dsn, "score", "other", "other", *flags, "--no-facts")
    query = """SELECT correct, facts, mean_loss * facts / tokens
               FROM curate.runs('losses') ORDER BY run"""
    (_, _, other_loss), (right, asked, _) = db.execute(query)
    notes = json.loads((folder / "notes.json").read_text())
    return Outcome(right, asked, other_loss=other_loss, **notes)


@dataclass(frozen=True)
class FromScratch:
    """A new model, trained on a corpus whose facts are spans."""

    # A function of `corpora`, and the size that it is given.
    corpus: str
    size: int
    width: int
    steps: int
    batch: tuple[str, int]
    vocabulary: int | None = None

    def outcome(self, run: Run, db: Connection, dsn: str) -> Outcome:
        corpus = getattr(corpora, self.corpus)(run.seed, self.size)
        return examine(corpus, db, dsn, self.model(corpus, run, db, dsn))

    def model(self, corpus: corpora.Corpus, run: Run, db: Connection, dsn: str) -> Path:
        folder = path_for("model", [astuple(self), astuple(run)])
        if not folder.exists():
            load(db, "corpus", corpus.rows)
            spans, facts = "spans", ["--spans-column", "spans"]
            if not any(marked for _, marked in corpus.rows):
                spans, facts = "curate.find_facts(text)", ["--find-facts"]
            with TemporaryDirectory() as new:
                texts = [text for text, _ in corpus.rows]
                save_untrained(Path(new), texts, self.vocabulary, self.width)
                flags = "--model", new, "--steps", self.steps, *self.batch, *facts
                train(run, db, dsn, folder, spans, *flags)
        return folder


@dataclass(frozen=True)
class Adapter:
    """A LoRA adapter on a model of `base`, trained on the answers to questions about new people."""

    base: FromScratch
    base_rate: float
    people: int
    rank: int
    steps: int
    batch_size: int

    def outcome(self, run: Run, db: Connection, dsn: str) -> Outcome:
        primer = corpora.primer(run.seed, self.base.size)
        base = self.base.model(primer, Run(run.seed, "plain", self.base_rate), db, dsn)
        db.execute("DROP TABLE IF EXISTS corpus, losses, losses_runs CASCADE")
        quiz = corpora.quiz(run.seed, self.people, self.base.size)
        folder = path_for("adapter", [astuple(self), astuple(run)])
        if not folder.exists():
            load(db, "corpus", quiz.rows)
            flags = "--model", base, "--lora-rank", self.rank, "--answer-after", "?"
            size = "--steps", self.steps, "--batch-size", self.batch_size
            train(run, db, dsn, folder, ANSWER, *flags, *size)
        return examine(quiz, db, dsn, folder)
