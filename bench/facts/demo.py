"""Train a tiny transformer on a phone book, with and without pruning by the server in PG*."""

import sys

import psycopg

from bench.facts.corpora import PEOPLE
from bench.facts.training import ROUNDS, Run, train

# For each β, the best of the rates that `make bench-facts` tries without pruning.
UNPRUNED_RATES = {0.5: 0.064, 1.0: 0.032}


def main() -> None:
    try:
        with psycopg.connect(autocommit=True) as db:
            db.execute("CREATE EXTENSION IF NOT EXISTS pg_curate")
    except psycopg.Error as error:
        sys.exit(f"cannot use the server that the PG* variables name: {error}")

    print(
        f"\nA phone book lists {PEOPLE:,} people, some in far more rows than others. That is"
        "\nfour times what the model can hold. With pruning, its losses go to PostgreSQL"
        f"\n{ROUNDS} times, and curate.prune picks the rows to train on next."
    )
    for beta, rate in UNPRUNED_RATES.items():
        runs = {
            "no pruning": Run(beta, seed=1, rate=rate),
            "a fixed random set of people": Run(
                beta, seed=1, prune="rounds", method="head", rank="fact noise", capacity=0.8
            ),
            "pruned by loss": Run(beta, seed=1, prune="rounds", narrow=True),
        }
        print(f"\n{f'Person i has rows in proportion to i^-{beta:g}':<44}steps  facts memorised")
        for name, run in runs.items():
            print(f"  {name:<40} {run.steps:>6,}", end="", flush=True)
            print(f"{train(run, dsn='').facts:>17.0f}")


if __name__ == "__main__":
    main()
