"""Experiments on short rows that state one fact each: a phone book, and BEAR."""

from dataclasses import replace
from statistics import mean, stdev

from bench.common import Result, print_table
from bench.facts.corpora import BITS_PER_NUMBER, PEOPLE
from bench.facts.search import Lab
from bench.facts.training import Outcome, Run

QUANTILES = {0.5: (0.33, 0.37, 0.41, 0.45), 1.0: (0.7, 0.73, 0.76, 0.79)}
ONLINE_QUANTILES = {0.5: (0.26, 0.32, 0.38, 0.44), 1.0: (0.7, 0.73, 0.76, 0.79)}
RATES = (0.016, 0.032, 0.064, 0.128)
LARGE_RATES = (0.002, 0.004, 0.008, 0.016)

UNPRUNED, LARGE = "No pruning", "No pruning, 10× the parameters"
HEAD, FLATTEN, NARROWED = "`head`", "`flatten`", "`capacity`, narrowed"


def facts(outcomes: list[Outcome]) -> float:
    return mean(outcome.facts for outcome in outcomes)


def cells(outcomes: list[Outcome], unpruned: list[Outcome]) -> list[str]:
    """The facts with their spread, then the facts and the cost as multiples of the baseline's."""

    def cost(runs: list[Outcome]) -> int:
        return sum(run.passes * run.parameters for run in runs)

    return [
        f"{facts(outcomes):.0f} ± {stdev(outcome.facts for outcome in outcomes):.0f}",
        f"{facts(outcomes) / facts(unpruned):.2f}×",
        f"{cost(outcomes) / cost(unpruned):.2f}×",
    ]


def capacity_share(outcomes: list[Outcome]) -> float:
    return facts(outcomes) * BITS_PER_NUMBER / (2 * outcomes[0].parameters)


def enlarged(run: Run) -> Run:
    return replace(run, width=48, hidden=304, rate=0.008)


def phone_book_runs(lab: Lab, beta: float) -> dict[str, Run]:
    def tune(name: str, run: Run, setting: str, grid: tuple[float, ...]) -> Run:
        return lab.tune(f"β = {beta:g}, {name}", run, setting, grid)

    plain, rounds = Run(beta), Run(beta, prune="rounds")
    head = tune(HEAD, replace(rounds, method="head"), "quantile", QUANTILES[beta])
    flatten = tune(FLATTEN, rounds, "quantile", QUANTILES[beta])
    online = tune("online", replace(plain, prune="online"), "quantile", ONLINE_QUANTILES[beta])
    unpruned = tune("no pruning", plain, "rate", RATES)
    longer = replace(plain, steps=4 * plain.steps)
    return {
        UNPRUNED: unpruned,
        "No pruning, 4× the steps": tune("4× the steps", longer, "rate", RATES),
        LARGE: enlarged(plain),
        "Random rows": replace(head, rank="row noise", rate=unpruned.rate),
        "Random facts": replace(rounds, method="head", rank="fact noise", capacity=0.8),
        HEAD: head,
        FLATTEN: flatten,
        "`flatten`, floor 0": replace(flatten, min_probability=0.0),
        "`flatten`, floor 0.5": replace(flatten, min_probability=0.5),
        "Online": online,
        "`capacity`": rounds,
        NARROWED: replace(rounds, narrow=True),
    }


def phone_book(lab: Lab) -> list[Result]:
    results = []
    for beta in QUANTILES:
        found = {name: lab.repeat(run) for name, run in phone_book_runs(lab, beta).items()}
        print_table(
            f"Phone book, β = {beta:g}",
            ["Training", "Facts", "Gain", "Cost", "Of capacity"],
            (
                [name, *cells(outcomes, found[UNPRUNED]), f"{capacity_share(outcomes):.0%}"]
                for name, outcomes in found.items()
            ),
        )
        best = max(found[HEAD], found[FLATTEN], key=facts)
        at = f"β = {beta:g}"
        results += [
            compare(f"{at}: `flatten` against no pruning", found[FLATTEN], found[UNPRUNED], 3),
            Result(
                f"{at}: `flatten`, share of capacity",
                f"{facts(found[FLATTEN]):.0f} facts",
                capacity_share(found[FLATTEN]),
                at_least=0.8,
                style="{:.0%}",
            ),
            compare(f"{at}: `flatten` against 10× the parameters", found[FLATTEN], found[LARGE], 1),
            compare(f"{at}: narrowing against the best quantile", found[NARROWED], best, 0.9),
        ]
    return results


def large_book(lab: Lab) -> list[Result]:
    """The larger model can hold the whole of the usual book, but only a quarter of this one."""
    rows, results = [], []
    for beta in QUANTILES:
        plain, at = Run(beta, people=10 * PEOPLE), f"large book, β = {beta:g}"
        large = lab.repeat(lab.tune(f"{at}, {LARGE}", enlarged(plain), "rate", LARGE_RATES))
        pruned = lab.repeat(replace(plain, prune="rounds", narrow=True))
        rows += [[beta, LARGE, *cells(large, large)], [beta, NARROWED, *cells(pruned, large)]]
        results.append(compare(f"{at}: narrowing against 10× the parameters", pruned, large, 1))
    print_table("Large phone book", ["β", "Training", "Facts", "Gain", "Cost"], rows)
    return results


def bear(lab: Lab) -> list[Result]:
    plain = Run(None, width=32, hidden=128, batch=64)
    unpruned = lab.tune("BEAR, no pruning", plain, "rate", (0.008, 0.016, 0.032))
    rounds = replace(unpruned, prune="rounds")
    flatten = lab.tune(f"BEAR, {FLATTEN}", rounds, "quantile", (0.5, 0.6, 0.7, 0.8))
    head = replace(flatten, method="head")
    runs = {
        UNPRUNED: unpruned,
        "Random spans": replace(head, rank="row noise"),
        HEAD: head,
        FLATTEN: flatten,
    }
    found = {name: lab.repeat(run) for name, run in runs.items()}
    print_table(
        "BEAR",
        ["Training", "Facts", "Gain", "Cost"],
        ([name, *cells(outcomes, found[UNPRUNED])] for name, outcomes in found.items()),
    )
    return [compare("BEAR: `flatten` against no pruning", found[FLATTEN], found[UNPRUNED], 1.3)]


def compare(what: str, ours: list[Outcome], theirs: list[Outcome], goal: float) -> Result:
    measured = f"{facts(ours):.0f} and {facts(theirs):.0f} facts"
    return Result(what, measured, facts(ours) / facts(theirs), at_least=goal)
