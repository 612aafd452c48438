"""Where a job's rows are, and which parts of them count."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from pg_curate.errors import CurateError

Name = str | os.PathLike[str]

_FILE_NAME = re.compile(
    r'(?!.*"$).*(/.*|\.(jsonl|ndjson|json|parquet|csv|manifest)(\.gz|\.zstd?)?)', re.IGNORECASE
)


def is_file(name: Name) -> bool:
    """Tell a file from a relation by the name alone, so that the working folder has no say."""
    return not isinstance(name, str) or _FILE_NAME.fullmatch(name) is not None


def names_files(names: Sequence[Name]) -> bool:
    return len(names) != 1 or is_file(names[0])


@dataclass(frozen=True)
class Corpus:
    """The command's flags have the same names."""

    names: Sequence[Name]
    dsn: str | None = None
    id_column: str = "id"
    text_column: str = "text"
    spans_column: str | None = None
    facts: bool | None = None
    find_facts: bool = False
    answer_after: str | None = None
    chat: bool | str | None = None
    """Whether rows are chats, or the field that has them. None reads the chats that load stored."""

    def __post_init__(self) -> None:
        if self.find_facts and (self.spans_column or self.facts is False):
            raise CurateError("--find-facts goes with neither --spans-column nor --no-facts")
        if self.answer_after == "":
            raise CurateError("--answer-after needs some text")
        if self.answer_after and self.facts_flag:
            raise CurateError(f"--answer-after does not go with {self.facts_flag}")
        if self.chat and self.text_flag:
            raise CurateError(f"--chat does not go with {self.text_flag}")

    def __str__(self) -> str:
        return " ".join(map(str, self.names))

    @property
    def facts_flag(self) -> str | None:
        """The option that asks for a loss per fact, if one does."""
        flags = {"--find-facts": self.find_facts, "--spans-column": self.spans_column}
        return next((f for f, given in (flags | {"--facts": self.facts}).items() if given), None)

    @property
    def text_flag(self) -> str | None:
        """The option that picks parts of the plain text, if one does."""
        return "--answer-after" if self.answer_after else self.facts_flag
