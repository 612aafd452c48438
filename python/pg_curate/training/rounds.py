"""Pruning in rounds: when they fall, and the call to curate.prune that each one makes."""

from argparse import Namespace
from bisect import bisect_right

from psycopg import sql

from pg_curate import database
from pg_curate.console import note
from pg_curate.errors import CurateError
from pg_curate.training.commands import PRUNE_OPTIONS, given
from pg_curate.training.job import quoted


def narrowed_capacity(capacity: int, memorised: float, progress: float) -> int:
    """Move from `capacity` to halfway to the facts memorised, as `progress` goes from 0 to 1.

    A model falls short of its estimated capacity, and facts that it will not learn cost it others.
    """
    return max(1, round(capacity - (capacity - min(memorised, capacity)) * progress / 2))


def facts_memorised(conn: database.Connection, losses: str, run: str, step: int) -> float:
    """Sum exp(-loss) over the distinct texts and spans that a scoring pass recorded."""
    # PostgreSQL's exp() raises an error where it would underflow.
    query = sql.SQL(
        "SELECT coalesce(sum(exp(-least(loss, 700))), 0) FROM (SELECT min(loss) AS loss FROM {}"
        " WHERE run = {} AND step = {} GROUP BY text_hash, span) AS facts"
    ).format(database.resolve(conn, losses).identifier, run, step)
    return float(database.one(conn, query)[0])


class Rounds:
    """R rounds cut training into R + 1 stretches of equal length, the first on all rows."""

    def __init__(self, args: Namespace) -> None:
        self._args = args
        count = args.rounds or 0
        self.steps = [args.steps * number // (count + 1) for number in range(1, count + 1)]

    def number(self, step: int) -> int:
        """Return the round whose output `step` trains on, or 0 for the whole corpus."""
        return bisect_right(self.steps, step)

    def output(self, number: int) -> str:
        with database.connect(self._args.dsn) as conn:
            return quoted(conn, self._args.output, f"_r{number}")

    def check(self) -> None:
        """Find now what would otherwise fail after the first stretch of training."""
        args = self._args
        with database.connect(args.dsn) as conn:
            database.require_extension(conn)
            database.resolve(conn, args.corpus[0]).require(*filter(None, [args.group_by]))
            for number in range(1, args.rounds + 1):
                database.parse_name(conn, quoted(conn, args.output, f"_r{number}_decisions"))
                old = database.find(conn, quoted(conn, args.output, f"_r{number}"))
                if old and not database.chain(conn, old):
                    raise CurateError(f"{old.label} exists already; choose another --output")
                if old and not args.replace:
                    raise CurateError(f"{old.label} exists; add --replace, or change --output")

    def prune(self, number: int, step: int) -> None:
        """Prune the whole corpus by the losses up to `step`."""
        args = self._args
        options = given(args, (*PRUNE_OPTIONS, "run", "id_column", "text_column"))
        # Replacing lets a resumed job repeat the round that it was killed in.
        options |= {"step": step, "seed": args.seed + number, "replace": True}
        with database.connect(args.dsn) as conn:
            if args.narrow:
                memorised = facts_memorised(conn, args.losses, args.run, step)
                progress = self.steps[number - 1] / args.steps
                options["capacity"] = narrowed_capacity(args.capacity, memorised, progress)
            # As literals of no type, the values take the types of the function's arguments.
            named = (
                sql.SQL("{} => {}").format(sql.Identifier(name), str(value))
                for name, value in options.items()
            )
            conn.add_notice_handler(lambda notice: note(f"prune: {notice.message_primary}"))
            query = sql.SQL(
                "SELECT output::text, rows_in, rows_out, threshold"
                " FROM curate.prune({}, {}, {}, {})"
            ).format(
                database.resolve(conn, args.corpus[0]).label,
                database.resolve(conn, args.losses).label,
                quoted(conn, args.output, f"_r{number}"),
                sql.SQL(", ").join(named),
            )
            output, rows_in, rows_out, threshold = database.one(conn, query)
        at = "" if threshold is None else f", at a threshold of {threshold:.4g}"
        note(f"round {number}: {output} has {rows_out:,} of {rows_in:,} rows{at}")
