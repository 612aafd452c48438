"""Run the experiments on facts, and print the tables of docs/results.md."""

import argparse
from collections.abc import Iterator
from statistics import mean

from bench.common import Result, data_file, print_results, print_table, start_server
from bench.evidence.cache import FOLDER
from bench.facts.experiments import EXPERIMENTS, FIRST_SEED, Case, outcome
from bench.facts.runs import Arm, Outcome, use_one_thread

DATA = {"wikipedia": "facts/lmlm", "bear": "facts/bear"}

Found = dict[Arm, list[Outcome]]


def right(outcomes: list[Outcome]) -> float:
    return mean(each.right for each in outcomes)


def asked(outcomes: list[Outcome]) -> float:
    return mean(each.asked for each in outcomes)


def other_loss(outcomes: list[Outcome]) -> float:
    return mean(each.other_loss for each in outcomes)


def cell(outcomes: list[Outcome]) -> str:
    text = f"{right(outcomes):,.0f}"
    if len(outcomes) > 1:
        text += f" [{', '.join(str(each.right) for each in outcomes)}]"
    return text if outcomes[0].other_loss is None else f"{text} ({other_loss(outcomes):.2f})"


def goals(case: Case, found: Found) -> Iterator[Result]:
    focus, (rival, gain) = found["focus"], case.gain
    measured = f"{right(focus):.0f} and {right(found[rival]):.0f} right"
    figure = right(focus) / max(right(found[rival]), 1)
    yield Result(f"{case.name}: focus against {rival}", measured, figure, at_least=gain)
    if case.capacity_share:
        capacity = case.setup.capacity(focus[0].parameters)
        measured, figure = f"{right(focus):.0f} of {capacity:.0f}", right(focus) / capacity
        what = f"{case.name}: share of capacity"
        yield Result(what, measured, figure, at_least=case.capacity_share, style="{:.0%}")
    if focus[0].other_loss is not None:
        ours, plain = other_loss(focus), other_loss(found["plain"])
        what, measured = f"{case.name}: rise in other loss", f"{ours:.2f} and {plain:.2f} nats"
        yield Result(what, measured, ours - plain, at_most=case.loss_rise, style="{:.2f}")


def print_searches(cases: list[Case], dsn: str) -> None:
    def search(case: Case, arm: Arm) -> str:
        tried = ((run, outcome(case.setup, run, dsn)) for run in case.tried(arm, dsn))
        return ", ".join(f"{run.amount or run.rate:g}: {found.right}" for run, found in tried)

    rows = ([case.name, search(case, "plain"), search(case, "prune")] for case in cases)
    print_table("Right answers with the first seed", ["", "Plain, by rate", "By quantile"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.facts")
    parser.add_argument("--only", choices=EXPERIMENTS, action="append", help="run this experiment")
    parser.add_argument("--seeds", type=int, default=3, help="(default: 3)")
    args = parser.parse_args()
    chosen = {name: EXPERIMENTS[name] for name in args.only or EXPERIMENTS}
    for name in chosen.keys() & DATA.keys():
        data_file(DATA[name])
    print(f"Finished runs are reused from {FOLDER}. Delete it to measure again.")

    use_one_thread()
    cases = [case for experiment in chosen.values() for case in experiment]
    found: dict[Case, Found] = {case: {arm: [] for arm in case.arms} for case in cases}
    with start_server() as server:
        for seed in range(FIRST_SEED, FIRST_SEED + args.seeds):
            for case, arms in found.items():
                for arm, outcomes in arms.items():
                    outcomes.append(case.outcome(arm, seed, server.dsn))
        print_searches(cases, server.dsn)
    for name, its in chosen.items():
        print_table(
            f"{name}: right answers [by seed] (loss on other text)",
            ["", *(f"{case.name}, of {asked(found[case]['plain']):,.0f}" for case in its)],
            ([arm, *(cell(found[case][arm]) for case in its)] for arm in its[0].arms),
        )
    print_results("Goals", (goal for case in cases for goal in goals(case, found[case])))


if __name__ == "__main__":
    main()
