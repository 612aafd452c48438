"""A command's loss table or file: opening it, beginning a run, and making sure of the losses."""

from typing import Any

import torch
from psycopg import sql

from pg_curate import database
from pg_curate.console import note
from pg_curate.errors import CurateError
from pg_curate.training import ranks
from pg_curate.training.corpus import Corpus, is_file, names_files
from pg_curate.training.job import Job
from pg_curate.training.writer import LossWriter


def open_writer(corpus: Corpus, losses: str, run: str, fallback_dir: str = ".") -> LossWriter:
    """Open the job's loss table or file, making it if need be."""

    def create_table() -> None:
        with database.connect(corpus.dsn) as conn:
            if database.find(conn, losses) is None and not names_files(corpus.names):
                database.require_extension(conn)
                relation = database.resolve(conn, str(corpus))
                name = quoted(conn, losses)
                query = "SELECT curate.create_loss_table(%s::regclass, %s, %s)"
                conn.execute(query, [relation.label, name, corpus.id_column])
                note(f"created the loss table {losses}")

    if not is_file(losses):
        ranks.on_first(create_table)
    return LossWriter(losses, run, dsn=corpus.dsn, fallback_dir=fallback_dir)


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


def begin(
    job: Job, corpus: Corpus, writer: LossWriter, step: int | None = None, **settings: Any
) -> int:
    """Record the model and tokenizer of the run, and return the first step to write."""
    return writer.begin(
        job.model,
        job.tokenizer,
        step,
        corpus=str(corpus),
        find_facts=corpus.find_facts,
        answer_after=corpus.answer_after,
        chat=job.share.chats > 0,
        max_length=job.batcher.collate.max_length,
        precision="bf16" if job.precision == torch.bfloat16 else "float32",
        seed=job.options.seed,
        **settings,
    )


def destination(writer: LossWriter) -> str:
    """Name the table, or every rank's file."""
    return ", ".join(dict.fromkeys(ranks.gather(writer.destination)))
