"""Reads dates and timestamps, including those that Python's own types cannot hold."""

from datetime import date, datetime, timedelta, timezone
from typing import Any

from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Loader
from psycopg.pq import Format


class _OutOfRange:
    """No writer takes this, so the row that has it gets named."""

    def __repr__(self) -> str:
        return "a time outside the years 1 to 9999"


def register(adapters: AdaptersMap) -> None:
    """Load the infinities as the strings that PostgreSQL reads back."""
    microsecond = timedelta(microseconds=1)
    for kind, epoch, unit in (
        ("date", date(2000, 1, 1), timedelta(days=1)),
        ("timestamp", datetime(2000, 1, 1), microsecond),
        ("timestamptz", datetime(2000, 1, 1, tzinfo=timezone.utc), microsecond),
    ):
        adapters.register_loader(kind, _loader(epoch, unit))


def _loader(epoch: date, unit: timedelta) -> type[Loader]:
    class TimeLoader(Loader):
        format = Format.BINARY

        def load(self, data: Buffer) -> Any:
            count = int.from_bytes(data, "big", signed=True)
            try:
                return epoch + count * unit
            except OverflowError:
                limit = 1 << 8 * len(data) - 1
                return {limit - 1: "infinity", -limit: "-infinity"}.get(count, _OutOfRange())

    return TimeLoader
