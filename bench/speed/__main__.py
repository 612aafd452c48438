"""Run benchmark topics, each in a process of its own, so that a failure loses no other."""

import argparse
import importlib
import multiprocessing
import os
import sys
import time
from pathlib import Path

TOPICS = sorted(
    path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if path.stem != "shared"
)


def run_topic(topic: str, quick: bool) -> None:
    importlib.import_module(f"bench.speed.{topic}").main(quick)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.speed", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=", ".join(TOPICS))
    parser.add_argument("--quick", action="store_true", help="use small inputs, as a smoke test")
    arguments = parser.parse_args()
    if unknown := [topic for topic in arguments.topics if topic not in TOPICS]:
        parser.error(f"no topic {unknown[0]!r}; choose from {', '.join(TOPICS)}")

    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", TQDM_DISABLE="1")
    failed = []
    for topic in arguments.topics or TOPICS:
        start = time.perf_counter()
        process = multiprocessing.get_context("fork").Process(
            target=run_topic, args=(topic, arguments.quick), name=topic
        )
        process.start()
        process.join()
        print(f"\n({topic} took {time.perf_counter() - start:.0f} s)", file=sys.stderr)
        if process.exitcode:
            failed.append(topic)
    if failed:
        sys.exit(f"these topics failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
