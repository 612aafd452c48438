"""Run the pruning experiments, and print the tables of docs/results.md."""

import argparse

from bench.common import data_file, print_results, print_table, start_server
from bench.facts.prose import ProseOutcome, train_on_prose
from bench.facts.search import RESULTS, Lab
from bench.facts.sentences import bear, large_book, phone_book
from bench.facts.training import Outcome, train
from bench.facts.wikipedia import wikipedia

# Each experiment, how it trains, and the data that it needs.
EXPERIMENTS = {
    "wikipedia": (wikipedia, train_on_prose, ProseOutcome, "facts/lmlm"),
    "phone-book": (phone_book, train, Outcome, None),
    "large-book": (large_book, train, Outcome, None),
    "bear": (bear, train, Outcome, "facts/bear"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.facts")
    parser.add_argument("--only", choices=EXPERIMENTS, help="run one experiment")
    only = parser.parse_args().only
    chosen = [EXPERIMENTS[only]] if only else list(EXPERIMENTS.values())
    for *_, data in chosen:
        if data:
            data_file(data)
    print(f"Finished runs are reused from {RESULTS}. Delete it to measure again.")
    results, searches = [], []
    with start_server() as server:
        for experiment, trainer, outcome_type, _ in chosen:
            results += experiment(Lab(server.dsn, trainer, outcome_type, searches))
    print_results("Goals", results)
    print_table("Searches", ["Training", "Setting", "Facts with each value"], searches)


if __name__ == "__main__":
    main()
