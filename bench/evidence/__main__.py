"""Train small models on what pg_curate selects and routes: python -m bench.evidence [NAME]."""

import argparse
import os

import torch

from bench.evidence import drafters, selection

EXPERIMENTS = {"selection": selection.main, "drafters": drafters.main}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.evidence", description=__doc__)
    parser.add_argument("name", nargs="?", choices=EXPERIMENTS, help="run only this experiment")
    name = parser.parse_args().name

    # On one thread, CPU time is the time that an idle machine would take.
    torch.set_num_threads(1)
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    for experiment in [EXPERIMENTS[name]] if name else EXPERIMENTS.values():
        experiment()


if __name__ == "__main__":
    main()
