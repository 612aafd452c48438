"""What `pg-curate score` and `train` share, and the scoring pass."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import torch
from psycopg import sql
from torch import Tensor

from pg_curate import database
from pg_curate.console import counted, note, progress
from pg_curate.errors import CurateError
from pg_curate.training import models, ranks
from pg_curate.training.batch import Batch, Collator
from pg_curate.training.dataset import CorpusDataset
from pg_curate.training.sources import is_file, names_files
from pg_curate.training.writer import LossWriter


class Job:
    """One rank's share of a corpus, and the model to run on it."""

    def __init__(
        self, args: Namespace, device: torch.device, dtype: torch.dtype, saved: Path | None = None
    ) -> None:
        self.args = args
        self.device = device
        self.corpus = self.read(args.corpus if names_files(args.corpus) else args.corpus[0])
        if args.facts is None and 0 < self.corpus.rows_with_facts < self.corpus.total / 2:
            announce(
                f"found facts in only {self.corpus.rows_with_facts:,} of {self.corpus.total:,} "
                "rows, and the others get no loss; --no-facts scores whole rows"
            )
        # All ranks must start a new model alike.
        torch.manual_seed(args.seed)
        name = str(saved or args.model)
        from_scratch = args.from_scratch and not saved
        self.model = models.load_model(name, from_scratch=from_scratch, dtype=dtype).to(device)
        tokenizer = models.load_tokenizer(name if saved else args.tokenizer or name, self.model)
        if args.pack:
            models.check_packing(self.model, tokenizer)
        length = models.sequence_length(self.model, args.max_length)
        self.collate = Collator(tokenizer, length, facts=self.corpus.facts, pack=args.pack)

    def read(self, corpus: str | list[str]) -> CorpusDataset:
        args = self.args
        data = CorpusDataset(
            corpus,
            dsn=args.dsn,
            id_column=args.id_column,
            text_column=args.text_column,
            spans_column=args.spans_column,
            facts=args.facts,
            shard=True,
        )
        if data.total == 0:
            name = corpus if isinstance(corpus, str) else " ".join(corpus)
            raise CurateError(f"{name} has no rows with text")
        return data

    def measure(self, batch: Batch) -> Tensor:
        """Return a batch's token losses, without dropout or gradients."""
        with torch.no_grad(), models.autocast(self.device):
            return batch.token_losses(self.model.eval())

    def score(self, writer: LossWriter, step: int) -> int:
        """Record a loss for every row or fact in this rank's share, and return how many."""
        order, size, count = self.corpus.longest_first(), self.args.batch_size, 0
        with first_rank_bar("scoring", len(order), "rows") as bar:
            for first in range(0, len(order), size):
                rows = [self.corpus[i] for i in order[first : first + size]]
                batch = self.collate(rows).to(self.device)
                if batch.ids:
                    writer.record(step, batch, self.measure(batch))
                count += len(batch.ids)
                bar.update(len(rows))
        return count


def open_writer(args: Namespace, fallback_dir: str = ".") -> LossWriter:
    """Open the job's loss table or file, making it if need be."""

    def create_table() -> None:
        with database.connect(args.dsn) as conn:
            if database.find(conn, args.losses) is None and not names_files(args.corpus):
                database.require_extension(conn)
                corpus = database.resolve(conn, args.corpus[0])
                name = quoted(conn, args.losses)
                query = "SELECT curate.create_loss_table(%s::regclass, %s, %s)"
                conn.execute(query, [corpus.label, name, args.id_column])
                note(f"created the loss table {args.losses}")

    if not is_file(args.losses):
        ranks.on_first(create_table)
    return LossWriter(args.losses, args.run, dsn=args.dsn, fallback_dir=fallback_dir)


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


def score(args: Namespace) -> None:
    with ranks.joined() as device:
        job = Job(args, device, torch.bfloat16 if models.uses_bf16(device) else torch.float32)
        with open_writer(args) as writer:
            step = max(ranks.gather(writer.next_step())) if args.step is None else args.step
            count = sum(ranks.gather(job.score(writer, step)))
            done = f"scored {counted(count, 'fact' if job.corpus.facts else 'row')}"
            require_stored(writer, done)
        announce(f'{done} as step {step} of run "{args.run}", in {destination(writer)}')


def destination(writer: LossWriter) -> str:
    """Name the table, or every rank's file."""
    return ", ".join(dict.fromkeys(ranks.gather(writer.destination)))
