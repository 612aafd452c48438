"""Which of a relation's columns is its key, and which its text."""

from pg_curate.console import note
from pg_curate.database import Relation, Selection
from pg_curate.errors import CurateError

_ON_TEXT = ("removes_lines", "replaces_spans", "masks_spans", "weighs_spans")


def id_column(relation: Relation, steps: list[Selection]) -> str:
    """Return the last step's key, unless a view of the user's has renamed it."""
    if not steps:
        return "id"
    judged = steps[-1].id_column
    is_output = steps[-1].output.oid == relation.oid
    is_kept = "id" not in relation.columns and judged in relation.columns
    return judged if is_output or is_kept else "id"


def text_column(relation: Relation, steps: list[Selection]) -> str:
    """Return the column that steps edit or mark. One that they only judge may be a URL."""
    present = [step for step in steps if step.text_column in relation.columns]
    marked = [step.text_column for step in present if _marks_text(step)]
    judged = list(dict.fromkeys(step.text_column for step in present))
    if "text" in marked or not judged:
        return "text"
    if marked:
        return marked[-1]
    if "text" in relation.columns:
        if "text" not in judged:
            note(f'the text is the column "text"; --text-column {judged[-1]} takes the one judged')
        return "text"
    if len(judged) > 1:
        raise CurateError(
            f"the steps behind {relation.label} judged {' and '.join(judged)}; "
            "name the text with --text-column"
        )
    return judged[0]


def _marks_text(step: Selection) -> bool:
    return any(map(step.column, _ON_TEXT))
