"""Train a tiny transformer on a phone book, with and without focus, through the server in PG*."""

import sys

import psycopg

from bench.facts.phone_book import PhoneBook
from bench.facts.runs import ROUNDS, Outcome, Run, use_one_thread, workspace

BOOK = PhoneBook(people=1600, beta=1)
# Plain training has the best of the rates that `make bench-facts` tries.
RATE, PLAIN_RATE = 0.016, 0.032


def show(name: str, run: Run) -> Outcome:
    print(f"  {name:<44}", end="", flush=True)
    with workspace("") as db:
        found = BOOK.outcome(run, db, "")
    print(f"{found.right:>5} right answers")
    return found


def main() -> None:
    try:
        with psycopg.connect(autocommit=True) as db:
            db.execute("CREATE EXTENSION IF NOT EXISTS pg_curate")
    except psycopg.Error as error:
        sys.exit(f"cannot use the server that the PG* variables name: {error}")

    use_one_thread()
    print(
        f"\nA phone book lists {BOOK.people:,} people, some in far more rows than others. That is"
        f"\nfour times what the model can hold. Its losses go to PostgreSQL {ROUNDS} times, and"
        "\ncurate.focus reads from them how many people to train on next, and which.\n"
    )
    focused = show("with focus", Run(1, "focus", RATE))
    show("plain training", Run(1, "plain", PLAIN_RATE))
    show("as many people as focus chose, at random", Run(1, "random", RATE, focused.chosen))


if __name__ == "__main__":
    main()
