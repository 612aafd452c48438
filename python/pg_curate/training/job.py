"""What `pg-curate score` and `train` share, and the scoring pass."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from psycopg import sql
from torch import Tensor

from pg_curate import database
from pg_curate.console import counted, note, progress
from pg_curate.errors import CurateError
from pg_curate.training import models, ranks, sources
from pg_curate.training.batch import Batch, Collator
from pg_curate.training.options import JobOptions
from pg_curate.training.share import NO_FACTS_FOUND, Indices, Share, by_fact
from pg_curate.training.sources import Corpus, is_file, names_files
from pg_curate.training.stream import Batcher
from pg_curate.training.writer import LossWriter

# Ranks take whole files if their sizes then differ by no more than this.
_UNEVEN = 1.05


@dataclass(frozen=True)
class Scored:
    """The totals of a scoring pass."""

    facts: bool
    records: int
    tokens: int
    loss: float

    def __str__(self) -> str:
        return counted(self.records, "fact" if self.facts else "row")

    @property
    def details(self) -> str:
        return f"{counted(self.tokens, 'token')}, at a loss of {self.loss / (self.tokens or 1):.3f}"


class Job:
    """One rank's share of a corpus, and the model to run on it."""

    def __init__(
        self, options: JobOptions, device: torch.device, *, trains: bool, saved: Path | None = None
    ) -> None:
        self.options = options
        self.device = device
        self.precision = models.precision_on(device, options.precision)
        if device.type == "cuda":
            # The float32 head then runs on tensor cores, in TF32, which holds any bf16 exactly.
            torch.set_float32_matmul_precision(
                "high" if self.precision.itemsize == 2 else "highest"
            )
        self.share = read_share(options.corpus)
        self.facts = self._has_facts()
        # All ranks must start a new model alike.
        torch.manual_seed(options.seed)
        name = str(saved or options.model)
        from_scratch = options.from_scratch and not saved
        dtype = torch.float32 if trains else self.precision
        self.model = models.load_model(name, from_scratch=from_scratch, dtype=dtype).to(device)
        self.tokenizer = models.load_tokenizer(name if saved else options.tokenizer or name)
        if options.pack:
            with self.autocast():
                models.check_packing(self.model, self.tokenizer)
        collate = Collator(
            self.tokenizer,
            options.max_length,
            facts=self.facts,
            pack=options.pack,
            model=self.model,
        )
        self.batcher = Batcher(collate, options.batch_size, options.batch_tokens)

    def _has_facts(self) -> bool:
        corpus = self.options.corpus
        found = sum(ranks.gather(self.share.rows_with_facts))
        rows = sum(ranks.gather(int(self.share.own.sum())))
        if corpus.find_facts and not found:
            announce(f"warning: {NO_FACTS_FOUND % corpus}")
        elif corpus.facts is None and 0 < found < rows / 2:
            advice = "the rule looks for digits and capital letters"
            announce(
                f"warning: found facts in only {found:,} of {rows:,} rows, and the others get no "
                f"loss; {advice if corpus.find_facts else '--no-facts scores whole rows'}"
            )
        return by_fact(corpus, found > 0)

    def autocast(self) -> Any:
        return models.autocast(self.device, self.precision)

    def measure(self, batch: Batch) -> Tensor:
        """Return a batch's token losses, without dropout or gradients."""
        with torch.no_grad(), self.autocast():
            return batch.token_losses(self.model.eval())

    def batches(self, label: str, share: Share, indices: Indices) -> Iterator[Batch]:
        """Yield the rows at `indices` in the order that is fastest, with a progress bar."""
        order = indices[share.longest_first(indices)]
        batches = self.batcher.batches(enumerate(share.rows[index] for index in order))
        with closing(batches), first_rank_bar(label, len(order), "rows") as bar:
            for drawn in batches:
                yield drawn.batch
                bar.update(len(drawn.rows))

    def score(self, writer: LossWriter, step: int, indices: Indices | None = None) -> Scored:
        """Record a loss for each row or fact at `indices`, or of the whole corpus, and sum it up.

        All ranks must call this together.
        """
        records = tokens = 0
        loss = torch.zeros((), dtype=torch.float64, device=self.device)
        indices = np.flatnonzero(self.share.own) if indices is None else indices
        for batch in self.batches("scoring", self.share, indices):
            if batch.ids:
                batch = batch.to(self.device)
                losses = self.measure(batch)
                writer.record(step, batch, losses)
                records, tokens = records + len(batch.ids), tokens + sum(batch.tokens)
                loss += batch.sums(losses).sum()
        sums = np.sum(ranks.gather([records, tokens, loss.item()]), axis=0)
        return Scored(self.facts, int(sums[0]), int(sums[1]), sums[2])

    def begin(self, writer: LossWriter, step: int | None = None, **settings: Any) -> int:
        """Record the model and tokenizer of the run, and return the first step to write."""
        options = self.options
        precision = "bf16" if self.precision == torch.bfloat16 else "float32"
        return writer.begin(
            self.model,
            self.tokenizer,
            step,
            corpus=str(options.corpus),
            find_facts=options.corpus.find_facts,
            max_length=self.batcher.collate.max_length,
            precision=precision,
            seed=options.seed,
            **settings,
        )


def read_share(corpus: Corpus) -> Share:
    """Read this rank's rows. All ranks must call this together."""
    rank, count = ranks.rank(), ranks.world_size()
    if names_files(corpus.names):
        # One rank lists the files, since that checks all of a manifest's checksums.
        paths = ranks.on_first(lambda: sources.files_of(corpus))
        sizes = [sum(path.stat().st_size for path in paths[each::count]) for each in range(count)]
        if max(sizes) <= min(sizes) * _UNEVEN:
            paths, rank, count = paths[rank::count], 0, 1
        share = Share(sources.FileSource(paths, corpus).share(rank, count))
    else:
        with sources.opened(corpus) as source:
            share = Share(source.share(rank, count))
    if not any(ranks.gather(len(share.rows))):
        raise CurateError(f"{corpus} has no rows with text")
    return share


def open_writer(options: JobOptions, fallback_dir: str = ".") -> LossWriter:
    """Open the job's loss table or file, making it if need be."""
    corpus = options.corpus

    def create_table() -> None:
        with database.connect(corpus.dsn) as conn:
            if database.find(conn, options.losses) is None and not names_files(corpus.names):
                database.require_extension(conn)
                relation = database.resolve(conn, str(corpus))
                name = quoted(conn, options.losses)
                query = "SELECT curate.create_loss_table(%s::regclass, %s, %s)"
                conn.execute(query, [relation.label, name, corpus.id_column])
                note(f"created the loss table {options.losses}")

    if not is_file(options.losses):
        ranks.on_first(create_table)
    return LossWriter(options.losses, options.run, dsn=corpus.dsn, fallback_dir=fallback_dir)


def quoted(conn: database.Connection, name: str, suffix: str = "") -> str:
    """Return the name of a new relation as the extension takes it."""
    *schema, table = database.parse_name(conn, name)
    return sql.Identifier(*schema, table + suffix).as_string(conn)


def require_stored(writer: LossWriter, done: str) -> None:
    """Fail, with the remedy, if the database lacks some of any rank's losses."""
    writer.flush()
    if paths := [path for path in ranks.gather(writer.unsent) if path]:
        raise CurateError(
            f"{done}, but the database did not take all losses. "
            f"Load the rest with: {writer.load_command(*paths)}"
        )


def announce(message: str) -> None:
    if ranks.rank() == 0:
        note(message)


def first_rank_bar(label: str, total: int, unit: str) -> Any:
    bar = progress(label, total, unit)
    if ranks.rank() > 0:
        bar.close()
    return bar


def score(options: JobOptions, step: int | None = None) -> None:
    with ranks.joined() as device:
        job = Job(options, device, trains=False)
        with open_writer(options) as writer:
            step = job.begin(writer, step, command="score")
            scored = job.score(writer, step)
            require_stored(writer, f"scored {scored}")
        where = f'as step {step} of run "{options.run}", in {destination(writer)}'
        announce(f"scored {scored} {where}: {scored.details}")


def destination(writer: LossWriter) -> str:
    """Name the table, or every rank's file."""
    return ", ".join(dict.fromkeys(ranks.gather(writer.destination)))
