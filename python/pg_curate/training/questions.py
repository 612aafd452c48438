"""The questions of `pg-curate probe`, from a relation or files."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from psycopg import sql

from pg_curate import database
from pg_curate.console import counted, note
from pg_curate.errors import CurateError
from pg_curate.training.corpus import Corpus, names_files
from pg_curate.training.records import Record, meta_of
from pg_curate.training.sources import files_of


class Question(NamedTuple):
    id: Any
    """None if it has none."""
    text: str
    answers: list[str]
    group: str | None


def read_questions(corpus: Corpus, by: str | None) -> list[Question]:
    """Read fields in any case, from columns or `meta`. `text` stands in for `question`."""
    questions, unanswered = [], 0
    for number, record in enumerate(_records(corpus), 1):
        given = [*meta_of(record).items(), *record.items()]
        fields = {name.lower(): value for name, value in given if value is not None}
        key, text = fields.get(corpus.id_column.lower()), fields.get("question", fields.get("text"))
        where = f"row {number if key is None else key} of {corpus}"
        if not isinstance(text, str) or not text.strip():
            names = ", ".join(dict(given))
            raise CurateError(f'{where} has no text in "question"; its fields are {names}')
        if answers := _answers(fields.get("answer"), where):
            group = fields.get(by.lower()) if by else None
            questions.append(Question(key, text, answers, None if group is None else str(group)))
        else:
            unanswered += 1
    if not questions:
        raise CurateError(f'{corpus} has no question with an "answer"')
    if by and all(question.group is None for question in questions):
        raise CurateError(f'no question of {corpus} has a "{by}"')
    if unanswered:
        note(f'left out {counted(unanswered, "question")} without an "answer"')
    return questions


def _records(corpus: Corpus) -> Iterator[Record]:
    if names_files(corpus.names):
        from pg_curate.files import read_records

        for path in files_of(corpus):
            yield from read_records(path)
        return
    with database.connect(corpus.dsn) as conn, database.reading(conn, str(corpus)) as relation:
        query = sql.SQL("SELECT pg_catalog.to_jsonb(q.*) FROM {} q").format(relation.identifier)
        yield from (record for (record,) in conn.execute(query))


def _answers(value: Any, where: str) -> list[str]:
    # CSV has a list as JSON text.
    if isinstance(value, str) and value.startswith('["'):
        with suppress(ValueError):
            value = json.loads(value)
    values = [each for each in (value if isinstance(value, list) else [value]) if each is not None]
    if any(isinstance(each, list | dict) for each in values):
        raise CurateError(f'the "answer" of {where} must be a text, a number, or a list of them')
    return list(dict.fromkeys(filter(None, map(_as_text, values))))


def _as_text(answer: object) -> str:
    # pandas turns a column of years into floats if one is missing, and that one into NaN.
    if isinstance(answer, float):
        return "" if math.isnan(answer) else str(answer).removesuffix(".0")
    return str(answer).strip()
