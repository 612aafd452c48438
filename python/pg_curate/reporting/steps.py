"""Gathers what the page says about one operation."""

import json
from dataclasses import dataclass, field
from typing import Any

from psycopg import sql

from pg_curate import database
from pg_curate.database import Connection, Relation, Selection, one
from pg_curate.reporting.examples import Example, examples
from pg_curate.reporting.histogram import Histogram, histogram

_WORDS = 15
_SAMPLED_DOCUMENTS = 2000


@dataclass(frozen=True)
class Reason:
    name: str
    kept: bool
    rows: int
    examples: list[Example]


@dataclass(frozen=True)
class Word:
    word: str
    target_share: float
    share_before: float
    share_after: float
    excess_before: float
    excess_after: float


@dataclass
class Step:
    selection: Selection
    drift: dict[str, int]
    reasons: list[Reason]
    histogram: Histogram | None = None
    caption: str = ""
    words: list[Word] = field(default_factory=list)
    frequent: list[tuple[Any, ...]] = field(default_factory=list)
    """The texts that caused most removals, each with its count."""
    notes: list[str] = field(default_factory=list)


def describe_step(conn: Connection, selection: Selection) -> Step:
    query = sql.SQL(
        "SELECT reason, bool_or(kept), count(*) FROM {} GROUP BY 1 ORDER BY 2, 3 DESC, 1"
    )
    reasons = [
        Reason(name, kept, rows, examples(conn, selection, name))
        for name, kept, rows in conn.execute(
            query.format(selection.decisions.identifier)
        ).fetchall()
    ]
    step = Step(selection, database.drift(conn, selection), reasons)
    if add_details := _DETAILS.get(selection.operation):
        add_details(conn, step)
    return step


def _query(selection: Selection, text: str, **more: Any) -> sql.Composed:
    return sql.SQL(text).format(
        source=selection.source.identifier,
        output=selection.output.identifier,
        decisions=selection.decisions.identifier,
        id=sql.Identifier(selection.id_column),
        text=sql.Identifier(selection.text_column),
        **more,
    )


def _find(conn: Connection, step: Step, argument: str) -> Relation | None:
    name = step.selection.arguments[argument]
    relation = database.find(conn, name)
    if relation is None:
        step.notes.append(f"{name} is gone, so what it would show is left out.")
    return relation


def _thresholds(selection: Selection) -> list[float]:
    threshold = selection.summary.get("threshold")
    return [] if threshold is None else [float(threshold)]


def _target_words(target: Relation, tokenizer: str | None) -> sql.Composed:
    for column, kind in target.columns.items():
        if kind in ("unigram", "curate.unigram"):
            return sql.SQL("SELECT curate.sum({}) FROM {}").format(
                sql.Identifier(column), target.identifier
            )
    return sql.SQL("SELECT curate.unigram_agg(text, {}) FROM {}").format(
        tokenizer or "standard", target.identifier
    )


def _uce_filter(conn: Connection, step: Step) -> None:
    selection, arguments = step.selection, step.selection.arguments
    greedy = arguments["method"] == "greedy"
    measure = "change in UCE if removed, in bits" + " per word" * greedy
    scores = _query(selection, "SELECT score, kept FROM {decisions}")
    unit, thresholds = "documents", _thresholds(selection)

    if target := _find(conn, step, "target"):
        imprints = """
            WITH target(words) AS MATERIALIZED ({words})
            SELECT (SELECT curate.imprint_agg({text}, (TABLE target)) FROM {source})::text,
                   (SELECT curate.imprint_agg({text}, (TABLE target)) FROM {output})::text"""
        words = _target_words(target, arguments.get("tokenizer"))
        before, after = one(conn, _query(selection, imprints, words=words))
        step.words = _costliest_words(conn, before, after or before)
        if arguments["unit"] == "line" and before:
            scores, unit = _line_scores(selection, before, greedy), "lines"
    if arguments["unit"] == "line" and unit == "documents":
        thresholds = []  # The cut was among lines.
    step.histogram = histogram(conn, scores, thresholds, unit, measure)
    step.caption = "The lowest scores go first."
    if unit == "lines":
        step.caption += (
            f" These are the lines of up to {_SAMPLED_DOCUMENTS:,} random documents,"
            " scored against the whole corpus."
        )
    if greedy:
        step.caption += (
            " Each round scores anew against less text, so the last round's threshold"
            " need not part the two colours."
        )


def _costliest_words(conn: Connection, before: str | None, after: str | None) -> list[Word]:
    query = """
        SELECT word, b.target_share, b.corpus_share, a.corpus_share, b.excess_bits, a.excess_bits
        FROM curate.uce_terms(%s::curate.imprint) b
        JOIN curate.uce_terms(%s::curate.imprint) a USING (word)
        ORDER BY b.excess_bits DESC, word LIMIT %s"""
    return [Word(*row) for row in conn.execute(query, [before, after, _WORDS])]


def _line_scores(selection: Selection, imprint: str, per_word: bool) -> sql.Composed:
    """Decisions hold no line's score, so score the lines of a sample of documents again."""
    query = """
        SELECT curate.uce_delta(line, {imprint}::curate.imprint) / {divisor} AS score,
               d.kept AND NOT coalesce(d.removed_lines @> number::integer, false) AS kept
        FROM (SELECT * FROM {decisions} ORDER BY md5(id::text) LIMIT {sample}) d
        JOIN {source} s ON s.{id} = d.id,
        unnest(string_to_array(s.{text}, chr(10))) WITH ORDINALITY lines(line, number),
        curate.count_words(line, {tokenizer}) words
        WHERE words > 0 AND coalesce(curate.text_hash(s.{text}) = d.text_hash, false)"""
    return _query(
        selection,
        query,
        imprint=imprint,
        divisor=sql.SQL("words" if per_word else "1"),
        sample=_SAMPLED_DOCUMENTS,
        tokenizer=json.loads(imprint)["tokenizer"],
    )


def _prune(conn: Connection, step: Step) -> None:
    selection, arguments = step.selection, step.selection.arguments
    query = "SELECT DISTINCT threshold FROM {decisions} WHERE threshold IS NOT NULL ORDER BY 1"
    thresholds = [row[0] for row in conn.execute(_query(selection, query + " LIMIT 100"))]
    scores, unit = _query(selection, "SELECT score, kept FROM {decisions}"), "documents"
    if "masked_spans" in selection.decisions.columns:
        losses = _find(conn, step, "losses")
        if losses is None:
            return
        scores, unit = _span_losses(selection, losses), "spans"
    measure = "loss, in nats" + " per token" * (arguments["rank_by"] == "per_token")
    step.histogram = histogram(conn, scores, thresholds, unit, measure)
    step.caption = "Losses above the threshold go."
    if arguments["method"] == "flatten":
        step.caption += " Below it, the lower the loss, the more are thinned out."


def _span_losses(selection: Selection, losses: Relation) -> sql.Composed:
    """Decisions hold only each row's mean, so read the spans' losses as prune did."""
    query = """
        SELECT avg(loss) AS score, kept
        FROM (
            SELECT d.id, l.span, NOT coalesce(d.masked_spans @> l.span, false) AS kept,
                   min(l.loss / {divisor}) AS loss,
                   row_number() OVER (PARTITION BY d.id, l.span ORDER BY l.step DESC) AS age
            FROM {decisions} d
            JOIN (SELECT id, span, loss::float8, {optional} FROM {losses}) l ON l.id = d.id
            WHERE l.span IS NOT NULL AND d.score IS NOT NULL
              AND (l.run = {run}) IS NOT false AND (l.step <= d.loss_step) IS NOT false
              AND (l.text_hash = d.text_hash) IS NOT false
            GROUP BY d.id, l.span, l.step, 3) steps
        WHERE age <= {last_steps} GROUP BY id, span, kept"""
    arguments = selection.arguments
    optional = {"run": "text", "step": "bigint", "tokens": "integer", "text_hash": "uuid"}
    columns = (
        f"{n if n in losses.columns else 'NULL'}::{kind} AS {n}" for n, kind in optional.items()
    )
    return _query(
        selection,
        query,
        losses=losses.identifier,
        optional=sql.SQL(", ".join(columns)),
        divisor=sql.SQL("nullif(l.tokens, 0)" if arguments["rank_by"] == "per_token" else "1"),
        run=arguments.get("run"),
        last_steps=arguments["last_steps"],
    )


def _decontaminate(conn: Connection, step: Step) -> None:
    query = """SELECT matched, count(*) FROM {decisions} WHERE matched IS NOT NULL
               GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5"""
    step.frequent = conn.execute(_query(step.selection, query)).fetchall()


def _dedup(conn: Connection, step: Step) -> None:
    query = """
        SELECT (SELECT left({text}, 300) FROM {source} s WHERE s.{id} = d.duplicate_of), copies
        FROM (SELECT duplicate_of, count(*) AS copies FROM {decisions}
              WHERE duplicate_of IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5) d
        ORDER BY copies DESC, duplicate_of"""
    step.frequent = conn.execute(_query(step.selection, query)).fetchall()


def _sample(conn: Connection, step: Step) -> None:
    arguments, summary = step.selection.arguments, step.selection.summary
    budget = int(arguments.get("keep_words") or arguments["keep"] * summary["words_in"])
    if arguments.get("group_by") and not arguments.get("weights"):
        return  # Each group has a budget of its own.
    if summary["words_out"] < 0.95 * budget:
        step.notes.append(
            f"The sample has {summary['words_out']:,} of the {budget:,} words that were asked for."
        )


_DETAILS = {
    "sample": _sample,
    "uce_filter": _uce_filter,
    "prune": _prune,
    "decontaminate": _decontaminate,
    "dedup": _dedup,
}
