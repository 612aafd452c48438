"""The web text that both experiments share."""

from bench.common import Row, read_rows

HELD_OUT_EVERY = 50


def split_corpus() -> tuple[list[Row], list[Row]]:
    """Return dclm's documents to train on, and those that no model or selection ever sees."""
    rows = read_rows("corpora/dclm")
    return (
        [row for row in rows if row["id"] % HELD_OUT_EVERY],
        [row for row in rows if not row["id"] % HELD_OUT_EVERY],
    )


def texts(rows: list[Row]) -> list[str]:
    return [row["text"] for row in rows]
