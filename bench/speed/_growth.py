"""Time and memory of one query at ten times the data."""

from functools import partial

from bench.common import Result, Server, in_turns
from bench.speed.scaling import private_megabytes, watch
from bench.speed.shared import time_query, time_ratio


def tenfold_results(server: Server, name: str, small: str, large: str, turns: int) -> list[Result]:
    """Run two queries in turns, in a new session, and watch its memory during the larger."""
    with server.connect() as db:
        gauge = partial(private_megabytes, db.info.backend_pid)
        peaks = []

        def time_large() -> float:
            seconds, peak = watch(partial(time_query, db, large, 1), gauge)
            peaks.append(peak)
            return seconds

        once, tenfold = in_turns([partial(time_query, db, small, 2), time_large], turns)
    return [
        time_ratio(f"{name}: ten times the data against once", tenfold, once, at_most=12),
        Result(f"{name}: private memory", "peak", max(peaks), at_most=256, style="{:.0f} MB"),
    ]
