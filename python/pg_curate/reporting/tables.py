"""The tables that a step gets for its effects, and for the other columns of its decisions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from psycopg import sql

from pg_curate.console import counted
from pg_curate.database import Effect, Selection
from pg_curate.reporting import excerpts, rules
from pg_curate.reporting.subject import NUMBERS, SAMPLED_DOCUMENTS, Subject

_SHOWN = 10
_LABELS = 20
_LEAKS = 1000


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    caption: str
    columns: dict[str, str]
    """Each heading, and how its cells read: "name", "prose", "code", "number" or "share"."""
    rows: list[tuple[Any, ...]]


def tables(subject: Subject, last: list[Selection]) -> list[Table]:
    """`last` is the steps at which the chain ends."""
    made = [make(subject) for column, make in _BY_COLUMN.items() if subject.has(column)]
    if subject.selection.column("removes_lines"):
        made.append(_removed_lines(subject))
    if subject.effects("replaces_spans"):
        made.append(_placeholders(subject))
    made += [_copies(subject, effect) for effect in subject.effects("repeats_rows")]
    for effect in subject.effects("adds_column"):
        if subject.selection.decisions.columns[effect.columns[0]] not in NUMBERS:
            made.append(_labels(subject, effect, last))
    return [table for table in made if table.rows]


def _rules(subject: Subject) -> Table:
    query = """SELECT rule, count(*), count(*) FILTER (WHERE cardinality(rules) = 1)
               FROM {decisions}, unnest(rules) rule GROUP BY 1 ORDER BY 2 DESC, 1"""
    counts = {rule: (broken, alone) for rule, broken, alone in subject.rows(query)}
    counts |= {r: (0, 0) for r in subject.arguments.get("drop_if") or {} if r not in counts}
    ((total,),) = subject.rows("SELECT greatest(count(*), 1) FROM {judged}")
    conditions = rules.conditions(subject)
    return Table(
        "rules",
        "What each rule costs",
        "A document can break several rules. Lifting one brings back those that break it alone.",
        {
            "Rule": "name",
            "Drops a document if": "code",
            "Break it": "number",
            "Share": "share",
            "Alone": "number",
            "share": "share",
        },
        [
            (rule, conditions.get(rule), broken, broken / total, alone, alone / total)
            for rule, (broken, alone) in counts.items()
        ],
    )


def _originals(subject: Subject) -> Table:
    query = """SELECT duplicate_of, count(*) FROM {decisions} WHERE duplicate_of IS NOT NULL
               GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5"""
    counts = subject.rows(query)
    texts = subject.texts([key for key, _ in counts])
    return Table(
        "originals",
        "Texts with most duplicates",
        "",
        {"Kept id": "name", "Text": "prose", "Documents removed": "number"},
        [(key, texts.get(key), count) for key, count in counts],
    )


def _leaks(subject: Subject) -> Table:
    query = """
        SELECT item, count(*), min(id::text), count(*) OVER ()
        FROM {decisions}, unnest(matched_ids) item GROUP BY 1
        ORDER BY 2 DESC, length(item), item COLLATE "C" LIMIT {shown}"""
    items = subject.rows(query, shown=_LEAKS)
    texts = subject.target_texts([item[0] for item in items])
    total = items[0][3] if items else 0
    return Table(
        "leaks",
        "Benchmark items that leaked",
        f"The removed documents match {counted(total, 'row')} of {subject.arguments.get('target')}."
        + f" These are the {_LEAKS:,} that most documents match." * (total > _LEAKS),
        {"Item": "name", "Text": "prose", "Documents": "number", "Such as id": "name"},
        [(item, texts.get(item), count, holder) for item, count, holder, _ in items],
    )


def _passages(subject: Subject) -> Table:
    query = """SELECT matched, count(*), (array_agg(id ORDER BY id))[1] FROM {decisions}
               WHERE matched IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5"""
    found = subject.rows(query)
    rows = [row[:2] for row in found]
    if subject.privacy.searches:
        # In bare words, what is private cannot be told. So the document is quoted instead.
        texts = subject.texts([key for *_, key in found])
        rows = [(_held(texts.get(key, ""), matched), count) for matched, count, key in found]
    columns = {"Text": "prose", "Documents removed": "number"}
    return Table("matched", "Passages matched most often", "", columns, rows)


def _held(text: str, words: str) -> str | None:
    shared = excerpts.compare(text, words)[0]
    return " … ".join(text[start:end] for start, end in shared) or None


def _removed_lines(subject: Subject) -> Table:
    query = """
        SELECT (array_agg(id ORDER BY id, number))[1], (array_agg(number ORDER BY id, number))[1],
               count(DISTINCT id)
        FROM ({lines}) lines
        WHERE NOT kept AND line ~ '\\S' GROUP BY line HAVING count(DISTINCT id) > 1
        ORDER BY 3 DESC, line LIMIT {shown}"""
    found = subject.rows(query, lines=subject.lines(only_trimmed=True), shown=_SHOWN)
    texts = subject.texts([key for key, *_ in found])
    return Table(
        "lines",
        "Lines removed most often",
        f"Counted in up to {SAMPLED_DOCUMENTS:,} random documents of those that were trimmed.",
        {"Line": "prose", "Documents": "number"},
        [(texts[key].split("\n")[n - 1], count) for key, n, count in found if key in texts],
    )


def _placeholders(subject: Subject) -> Table:
    # In JSON, a placeholder may have quotation marks or a number.
    query = r"""
        SELECT regexp_replace(placeholder, '["\\]| \d+', '', 'g'), {column}, count(*),
               count(DISTINCT id)
        FROM {decisions}, unnest({placeholders}) placeholder GROUP BY 1 ORDER BY 3 DESC, 1"""
    rows = []
    for effect in subject.effects("replaces_spans"):
        column = effect.target or subject.selection.text_column
        rows += subject.rows(query, column=column, placeholders=sql.Identifier(effect.columns[1]))
    columns = {"Kind": "name", "In": "name", "Spans": "number", "Documents": "number"}
    return Table("replaced", "What was replaced", "", columns, rows)


def _copies(subject: Subject, effect: Effect) -> Table:
    query = """SELECT coalesce({copies}, 1), count(*), sum(coalesce({copies}, 1))::bigint
               FROM {decisions} WHERE kept GROUP BY 1 ORDER BY 1"""
    rows = subject.rows(query, copies=sql.Identifier(effect.columns[0]))
    total = sum(row[2] for row in rows)
    return Table(
        "copies",
        "Copies",
        f"The output has each document once. An export repeats them, to {counted(total, 'row')}."
        " This step's words and costs count each copy, and the first screen's do not.",
        {"Copies": "name", "Documents": "number", "Rows exported": "number"},
        rows if any(row[0] > 1 for row in rows) else [],
    )


def _labels(subject: Subject, effect: Effect, last: list[Selection]) -> Table:
    """Count an added column's values, such as languages, here and where the chain ends."""
    name = str(effect.target)
    query = """SELECT {column}::text, count(*), count(*)::float8 / sum(count(*)) OVER (),
                      count(*) OVER ()
               FROM {judged} GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {shown}"""
    found = subject.rows(query, column=sql.Identifier(effect.columns[0]), shown=_LABELS)
    columns = {"Value": "name", "Documents": "number", "Share": "share"}
    rows = [row[:3] for row in found]
    if len(last) == 1 and last[0] is not subject.selection and name in last[0].output.columns:
        query = """SELECT {column}::text, count(*) FROM {last}
                   WHERE {column}::text = ANY ({values}::text[]) GROUP BY 1"""
        values, end = [row[0] for row in rows], last[0].output
        left = dict(
            subject.rows(query, column=sql.Identifier(name), last=end.identifier, values=values)
        )
        columns |= {f"Left in {end.label}": "number", "Kept": "share"}
        rows = [
            (*row, None, None)
            if row[0] is None
            else (*row, left.get(row[0], 0), left.get(row[0], 0) / row[1])
            for row in rows
        ]
    total = found[0][3] if found else 0
    caption = f"These are the commonest {_LABELS} of {total:,} values." * (total > _LABELS)
    return Table("labels", f"Documents by {name}", caption, columns, rows)


_BY_COLUMN: dict[str, Callable[[Subject], Table]] = {
    "rules": _rules,
    "duplicate_of": _originals,
    "matched_ids": _leaks,
    "matched": _passages,
}
"""What decisions say beyond their effects."""
