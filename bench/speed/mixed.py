"""uce_filter on a mixed corpus: how near prices come to greedy, and what cuts leave valid."""

import ast
import itertools
import re
import sysconfig
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.common import (
    Connection,
    Result,
    Row,
    load_table,
    print_results,
    read_rows,
    renumber,
    scalar,
    start_server,
)

FILTER = "SELECT curate.uce_filter('{}', 'exams', 'result', {})"
UCE = "SELECT curate.uce_agg(text, (SELECT words FROM exams)) FROM result"
KEPT = """
    SELECT source.text, result.text FROM result JOIN kinds AS source USING (id)
    WHERE source.kind = %s
"""

SOURCE_FILES = 200
TABLE = re.compile(r"(?:^.*\|.*\|.*(?:\n|\Z)){3,}", re.MULTILINE)


def parses(_source: str, kept: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(kept)
    except SyntaxError:
        return False
    return True


def is_uncut(source: str, kept: str) -> bool:
    return kept == source


def has_whole_tables(source: str, kept: str) -> bool:
    """Tell whether each table is there in full, or has none of its own rows left."""
    left = set(kept.split("\n"))
    return all(
        table.rstrip("\n") in kept
        or not any(row in left and source.count(row) == 1 for row in table.split("\n"))
        for table in TABLE.findall(source)
    )


def has_whole_pairs(source: str, kept: str) -> bool:
    """Tell whether a text of questions and answers, a line each in turn, has only such pairs."""
    pairs = set(itertools.pairwise(source.splitlines()))
    lines = kept.splitlines()
    return kept == source or (
        len(lines) % 2 == 0 and pairs.issuperset(zip(lines[::2], lines[1::2], strict=True))
    )


def has_question_and_answer(source: str, kept: str) -> bool:
    """Tell whether a thread still starts with its whole question and its whole first answer."""
    return kept.startswith("\nA:".join(source.split("\nA:")[:2]).rstrip())


VALID: dict[str, Callable[[str, str], bool]] = {
    "Python files that parse": parses,
    "C headers left uncut": is_uncut,
    "web pages whose tables are whole": has_whole_tables,
    "exercises that have both question and answer": has_whole_pairs,
    "threads that have their question and first answer": has_question_and_answer,
}


def source_files(folder: str, pattern: str) -> list[str]:
    paths = sorted(Path(folder).glob(pattern))[:SOURCE_FILES]
    return [path.read_text(errors="replace") for path in paths if path.stat().st_size < 100_000]


def texts_by_kind(rows: list[Row]) -> list[Row]:
    """Gather the texts of each kind in VALID that are valid to begin with."""
    texts = [
        source_files(sysconfig.get_path("stdlib"), "*.py"),
        source_files("/usr/include", "*.h"),
        [row["text"] for row in rows if "topic" in row and TABLE.search(row["text"])],
        [row["text"] for row in rows if row.get("source") == "dm_mathematics"],
        [row["text"] for row in rows if row.get("source") == "stackexchange"],
    ]
    return renumber(
        {"text": text, "kind": kind}
        for (kind, valid), some in zip(VALID.items(), texts, strict=True)
        for text in some
        if valid(text, text)
    )


def validity_trial(db: Connection) -> Iterator[Result]:
    for unit, goal in ("passage", 0.98), ("line", None):
        with db.transaction(force_rollback=True):
            db.execute(FILTER.format("kinds", f"keep => 0.5, group_by => 'kind', unit => '{unit}'"))
            for kind, valid in VALID.items():
                kept = db.execute(KEPT, [kind]).fetchall()
                count = sum(itertools.starmap(valid, kept))
                measured = f"{count} of {len(kept)} kept"
                share = count / max(len(kept), 1)
                yield Result(f"{unit}s: {kind}", measured, share, at_least=goal, style="{:.1%}")


def uce_after(db: Connection, options: str) -> float:
    with db.transaction(force_rollback=True):
        db.execute(FILTER.format("docs", f"unit => 'document', {options}"))
        return float(scalar(db, UCE))


def greedy_trial(db: Connection) -> Iterator[Result]:
    for keep in 0.1, 0.2:
        priced = uce_after(db, f"keep => {keep}, method => 'priced'")
        greedy = uce_after(db, f"keep => {keep}, rounds => 16")
        measured = f"{priced:.3f} against {greedy:.3f}"
        yield Result(f"keep {keep}", measured, priced - greedy, at_most=0.02, style="{:+.3f}")


def main(quick: bool) -> None:
    rows = read_rows("corpora/dclm", "corpora/pile")[:: 10 if quick else 1]
    with start_server() as server, server.connect() as db:
        load_table(db, "docs", rows)
        load_table(db, "kinds", texts_by_kind(rows), {"kind": "text"})
        load_table(db, "items", read_rows("targets/mmlu", "targets/gsm8k", "targets/math"))
        db.execute("CREATE TABLE exams AS SELECT curate.unigram_agg(text) AS words FROM items")
        print_results("What stays valid when half of each kind is kept", validity_trial(db))
        print_results(
            "UCE of `priced` documents less that of `greedy` in 16 rounds, in bits",
            greedy_trial(db),
        )
