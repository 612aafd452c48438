"""A selection as its target sees it, beside a random one of equal size."""

import json
from dataclasses import dataclass

from psycopg import sql

from pg_curate.database import Relation
from pg_curate.reporting.subject import Subject
from pg_curate.reporting.tables import Table

_WORDS = 15


@dataclass(frozen=True)
class Word:
    word: str
    target_share: float
    share_before: float
    share_after: float
    excess_before: float
    excess_after: float


@dataclass(frozen=True)
class Measure:
    uce: float
    words: int


@dataclass(frozen=True)
class Comparison:
    """UCE depends on a text's size, so only `selected` and `random` can be compared."""

    source: Measure
    selected: Measure
    random: Measure | None
    costliest: list[Word]
    imprint: str
    """The source's."""

    @property
    def tokenizer(self) -> str:
        return str(json.loads(self.imprint)["tokenizer"])


def compare(subject: Subject) -> Comparison | None:
    """Measure the step if it chose by words. All figures are of the target as it is now."""
    target = subject.find("target") if subject.has("words_in") else None
    if target is None:
        return None
    # The control is the documents in a random order, up to the one that ends nearest the size.
    query = """
        WITH target (words) AS MATERIALIZED ({words}),
        drawn AS MATERIALIZED (
            SELECT id FROM (SELECT id, sum(words_in) OVER (ORDER BY md5('control ' || id), id)
                                       - words_in / 2.0 AS middle FROM {judged}) d
            WHERE middle <= (SELECT sum(words_out) FROM {judged} WHERE kept))
        SELECT (SELECT curate.imprint_agg({text}, (TABLE target)) FROM {source} {scope})::text,
               (SELECT curate.imprint_agg({text}, (TABLE target)) FROM {output} {scope})::text,
               (SELECT curate.imprint_agg(s.{text}, (TABLE target))
                FROM {source} s JOIN drawn d ON d.id = s.{id})::text"""
    words = _target_words(target, subject.arguments.get("tokenizer"))
    scope = subject.query(
        "WHERE {id} IN (SELECT id FROM {judged})" if subject.selection.only_where else ""
    )
    ((before, after, control),) = subject.rows(query, words=words, scope=scope)
    if before is None or after is None:
        return None
    return Comparison(
        _measure(subject, before),
        _measure(subject, after),
        control and _measure(subject, control),
        _costliest(subject, control or before, after),
        before,
    )


def prices(subject: Subject) -> Table:
    """List the words that a priced filter paid most for."""
    query = "SELECT word, price FROM curate.prices({oid}::oid) ORDER BY 2 DESC, 1 LIMIT {shown}"
    return Table(
        "prices",
        "Words with the highest prices",
        "Text stays if its words have a mean price above 1.",
        {"Word": "name", "Price": "number"},
        subject.rows(query, shown=_WORDS),
    )


def _target_words(target: Relation, tokenizer: str | None) -> sql.Composed:
    for column, kind in target.columns.items():
        if kind in ("unigram", "curate.unigram"):
            return sql.SQL("SELECT curate.sum({}) FROM {}").format(
                sql.Identifier(column), target.identifier
            )
    return sql.SQL("SELECT curate.unigram_agg(text, {}) FROM {}").format(
        tokenizer or "standard", target.identifier
    )


def _measure(subject: Subject, imprint: str) -> Measure:
    query = "SELECT uce, corpus_words FROM curate.uce_stats({imprint}::curate.imprint)"
    return Measure(*subject.rows(query, imprint=imprint)[0])


def _costliest(subject: Subject, before: str, after: str) -> list[Word]:
    query = """
        SELECT word, b.target_share, b.corpus_share, a.corpus_share, b.excess_bits, a.excess_bits
        FROM curate.uce_terms({before}::curate.imprint) b
        JOIN curate.uce_terms({after}::curate.imprint) a USING (word)
        ORDER BY b.excess_bits DESC, word LIMIT {shown}"""
    return [Word(*row) for row in subject.rows(query, before=before, after=after, shown=_WORDS)]
