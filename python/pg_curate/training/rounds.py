"""Pruning in rounds: when they fall, which rows each one scores, and its call to prune or focus."""

import math
from bisect import bisect_right
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from psycopg import sql
from psycopg.errors import Diagnostic

from pg_curate import database
from pg_curate.console import note
from pg_curate.errors import CurateError
from pg_curate.training import ranks
from pg_curate.training.checkpoints import State
from pg_curate.training.job import Job, announce
from pg_curate.training.options import TrainOptions
from pg_curate.training.recording import quoted, require_stored
from pg_curate.training.stream import Stream
from pg_curate.training.verdicts import Verdicts
from pg_curate.training.writer import LossWriter

# Scoring a little too much costs less than finding that too little was kept, and pruning again.
_SPARE = 1.05
# curate.focus refuses answers if most have more tokens than this.
_LONGEST_ANSWER = 32
_SAMPLED_ROWS = 1000


def narrowed_capacity(capacity: int, memorised: float, progress: float) -> int:
    """Move from `capacity` to halfway to the facts memorised, as `progress` goes from 0 to 1.

    A model falls short of its estimated capacity, and facts that it will not learn cost it others.
    """
    return max(1, round(capacity - (capacity - min(memorised, capacity)) * progress / 2))


def focus_progress(number: int, rounds: int) -> float:
    """Return the `progress` of a round, which reaches 1 when a tenth of training is left.

    With few rounds the last one comes early, and must leave room for what is learned after it.
    """
    return min(1, 10 * number / (9 * (rounds + 1)))


def facts_memorised(conn: database.Connection, losses: str, run: str, step: int) -> float:
    """Sum exp(-loss) over the distinct texts and spans that a scoring pass recorded."""
    # PostgreSQL's exp() raises an error where it would underflow.
    query = sql.SQL(
        "SELECT coalesce(sum(exp(-least(loss, 700))), 0) FROM (SELECT min(loss) AS loss FROM {}"
        " WHERE run = {} AND step = {} GROUP BY text_hash, span) AS facts"
    ).format(database.resolve(conn, losses).identifier, run, step)
    return float(database.one(conn, query)[0])


def _output_name(
    conn: database.Connection, options: TrainOptions, number: int, suffix: str = ""
) -> str:
    return quoted(conn, str(options.output), f"_r{number}{suffix}")


def check_rounds(options: TrainOptions) -> None:
    """Find now what would otherwise fail after the first stretch of training."""
    rule = options.rule
    with database.connect(options.corpus.dsn) as conn:
        database.require_extension(conn)
        database.resolve(conn, str(options.corpus)).require(*filter(None, [rule.group_by]))
        for number in range(1, (options.rounds or 0) + 1):
            database.parse_name(conn, _output_name(conn, options, number, "_decisions"))
            old = database.find(conn, _output_name(conn, options, number))
            if old and not any(step.output == old for step in database.chain(conn, old)):
                raise CurateError(f"{old.label} exists already; choose another --output")
            if old and not options.replace:
                raise CurateError(f"{old.label} exists; add --replace, or change --output")
        if rule.reference_run:
            losses = database.resolve(conn, options.losses)
            query = sql.SQL("SELECT 1 FROM {} WHERE run = {} LIMIT 1")
            if not conn.execute(query.format(losses.identifier, rule.reference_run)).fetchone():
                raise CurateError(f'{losses.label} has no losses of run "{rule.reference_run}"')


def check_focus(job: Job, options: TrainOptions) -> None:
    """Refuse now what curate.focus would refuse. All ranks must call this together."""
    with database.connect(options.corpus.dsn) as conn:
        database.resolve(conn, options.losses).require("correct")
    if job.facts:
        return
    indices = np.random.default_rng(0).permutation(len(job.share.rows))[:_SAMPLED_ROWS]
    rows = job.batcher.collate.encode([job.share.rows[index] for index in indices])
    own = [
        int(row.answer[a:b].sum())
        for row in rows
        if row.answer is not None
        for _, a, b in row.records
    ]
    lengths = np.concatenate(ranks.gather(own))
    if not len(lengths):
        raise CurateError(
            "--prune focus needs facts or answers: use --find-facts, --spans-column, "
            "--answer-after or --chat, or prune whole rows with --quantile"
        )
    if (lengths > _LONGEST_ANSWER).mean() > 0.5:
        raise CurateError(
            f"--prune focus needs answers that can be wholly right, but most have over "
            f"{_LONGEST_ANSWER} tokens; train without it, or prune with --quantile"
        )


class Rounds:
    """R rounds cut training into R + 1 stretches of equal length, the first on all rows."""

    def __init__(self, options: TrainOptions, writer: LossWriter) -> None:
        self._options, self._writer = options, writer
        count = options.rounds or 0
        self.steps = [options.steps * number // (count + 1) for number in range(1, count + 1)]

    def number(self, step: int) -> int:
        """Return the round whose output `step` trains on, or 0 for the whole corpus."""
        return bisect_right(self.steps, step)

    def _connect(self) -> database.Connection:
        return database.connect(self._options.corpus.dsn)

    def stretch(self, job: Job, stream: Stream, state: State) -> Verdicts | None:
        """Return the verdicts to train by until the next round. All ranks call this together."""
        if state.step not in self.steps:
            verdicts = self._verdicts(stream, state)
            # A job that resumes with larger batches needs more rows than its last round scored.
            if self._filled(job, stream, state, verdicts) == self._needed(state):
                return verdicts
        return self._hold(job, stream, state)

    def _needed(self, state: State) -> int:
        """Return how many batches a rank trains on before the next round."""
        end = [*self.steps, self._options.steps][self.number(state.step)]
        return (end - state.step) * self._options.accumulate

    def _filled(self, job: Job, stream: Stream, state: State, verdicts: Verdicts | None) -> int:
        """Return how many of those batches every rank can fill with rows that were scored."""
        if not state.until:
            return self._needed(state)
        rows = stream.rows(state.drawn[ranks.rank()], state.until[ranks.rank()], verdicts)
        return min(
            ranks.gather(sum(1 for _ in islice(job.batcher.ends(rows), self._needed(state))))
        )

    def _hold(self, job: Job, stream: Stream, state: State) -> Verdicts | None:
        """Score the rows that the next stretch will read, prune, and set `state.until`.

        How far it reads depends on what is kept. If that falls short, more rows are scored.
        """
        options, rule, writer = self._options, self._options.rule, self._writer
        number, step = self.number(state.step), state.first_step + state.step
        start, length = state.drawn[ranks.rank()], len(job.share.epoch)
        planned = needed = self._needed(state)
        if not job.facts and rule.quantile is not None:
            kept = max(rule.quantile - (rule.low_quantile or 0), 0.01)
            planned = math.ceil(needed / kept * _SPARE)
        # Only a quantile holds for a part of the corpus, and a mean needs the same rows again.
        everything = options.score_all or rule.quantile is None or (rule.last_steps or 1) > 1
        scored = np.zeros(len(job.share.rows), dtype=np.bool_)
        state.pruned = False
        while True:
            ends = job.batcher.ends(stream.rows(start, start + length - 1))
            end = None if everything else next(islice(ends, planned - 1, None), None)
            state.until = ranks.gather(end)
            if None not in state.until:
                indices = stream.between(start, end)
            elif options.prune == "focus":
                # It gives the copies of a text the losses of any one of them.
                state.until, indices = None, job.share.distinct
            else:
                state.until, indices = None, np.flatnonzero(job.share.own)
            fresh = job.score(writer, step, indices[~scored[indices]])
            scored[indices] = True
            require_stored(writer, f"the same command will resume from step {state.step}")
            state.pruned |= fresh.records > 0
            if not state.pruned:
                announce(f"round {number}: its rows have no facts, so they train as they are")
                return None
            summary = ranks.on_first(lambda: self._prune(number, state))
            verdicts = self._verdicts(stream, state)
            filled = self._filled(job, stream, state, verdicts)
            if filled == needed:
                break
            planned = math.ceil(planned * needed / max(filled, 0.5) * _SPARE)
        announce(summary)
        return verdicts

    def _verdicts(self, stream: Stream, state: State) -> Verdicts | None:
        """Fetch what the last round decided about the rows that this rank has yet to read."""
        number, rank = self.number(state.step), ranks.rank()
        if not number or not state.pruned:
            return None
        indices = stream.between(state.drawn[rank], state.until[rank] if state.until else None)
        with self._connect() as conn:
            verdicts = Verdicts(
                conn, _output_name(conn, self._options, number), stream.share, indices
            )
        if not state.until and not verdicts.kept:
            raise CurateError(f"round {number} kept none of the rows of rank {rank}; prune less")
        return verdicts

    def _arguments(self, conn: database.Connection, number: int, state: State) -> dict[str, Any]:
        options, corpus = self._options, self._options.corpus
        step = state.first_step + state.step
        # Replacing lets a resumed job repeat the round that it was killed in.
        named: dict[str, Any] = options.pruning()
        named |= {"run": options.run, "step": step, "replace": True}
        named |= {"id_column": corpus.id_column, "text_column": corpus.text_column}
        if options.prune == "focus":
            progress = focus_progress(number, len(self.steps))
            return named | {"first_step": state.first_step, "progress": progress}
        if named.get("last_steps", 1) == 1:
            # Rows that only earlier rounds scored have the losses of other models.
            named["first_step"] = step
        if options.narrow:
            memorised = facts_memorised(conn, options.losses, options.run, step)
            progress = state.step / options.steps
            named["capacity"] = narrowed_capacity(named["capacity"], memorised, progress)
        return named | {"seed": options.seed + number}

    def _prune(self, number: int, state: State) -> str:
        """Prune the corpus by the losses of this step, and return a line that sums it up."""
        options = self._options
        operation = "focus" if options.prune == "focus" else "prune"
        with self._connect() as conn:
            # As literals of no type, the values take the types of the function's arguments.
            arguments = (
                sql.SQL("{} => {}").format(sql.Identifier(name), str(value))
                for name, value in self._arguments(conn, number, state).items()
            )
            conn.add_notice_handler(partial(_relay, operation))
            call = sql.SQL("SELECT output::oid FROM curate.{}({}, {}, {}, {})").format(
                sql.Identifier(operation),
                database.resolve(conn, str(options.corpus)).label,
                database.resolve(conn, options.losses).label,
                _output_name(conn, options, number),
                sql.SQL(", ").join(arguments),
            )
            query = "SELECT output::text, summary FROM curate.selections WHERE output::oid = %s"
            output, summary = database.one(conn, query, database.one(conn, call))
        return f"round {number}: {output} has {_kept(summary)}"


def _relay(operation: str, notice: Diagnostic) -> None:
    parts = notice.message_primary, notice.message_detail, notice.message_hint
    note(f"{operation}: {'. '.join(part.rstrip('.') for part in parts if part)}")


def _kept(summary: dict[str, Any]) -> str:
    """Say what a round kept. Rows alone would hide that only the short ones are left."""
    nouns = {"rows": "rows", "spans": "scored facts", "tokens": "scored tokens"}
    shares = ", ".join(
        f"{summary[f'{key}_out']:,} of {summary[f'{key}_in']:,} {noun}"
        for key, noun in nouns.items()
        if summary.get(f"{key}_in")
    )
    if "facts_chosen" in summary:
        chosen = "; of {facts:,} facts, {facts_correct:,} are right, and it chose {facts_chosen:,}"
        shares += chosen.format_map(summary)
    threshold = summary.get("threshold")
    return shares + ("" if threshold is None else f", at a threshold of {threshold:.4g}")
