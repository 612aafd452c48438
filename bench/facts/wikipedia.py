"""The experiment on plain Wikipedia prose: prune by find_facts, and count the labelled facts."""

from dataclasses import replace
from statistics import mean

from bench.common import Result, print_table
from bench.facts.prose import ProseOutcome, ProseRun
from bench.facts.search import Lab
from bench.facts.sentences import UNPRUNED, compare, facts

RATES = (0.004, 0.008, 0.016, 0.032)
QUANTILES = (0.1, 0.2, 0.35, 0.5, 0.7)
FOUND, FIXED = "`find_facts`, `head`", "Random masks, the same in each round"


def runs(lab: Lab) -> dict[str, ProseRun]:
    """Every arm has the learning rate that is best without pruning."""
    unpruned = lab.tune("Wikipedia, no pruning", ProseRun(), "rate", RATES)
    found = replace(unpruned, spans="found")
    head = lab.tune("Wikipedia, `head`", found, "quantile", QUANTILES)
    # This one only appears among the searches, for comparison.
    lab.tune("Wikipedia, `flatten`", replace(found, method="flatten"), "quantile", QUANTILES[1:3])
    return {
        UNPRUNED: unpruned,
        FOUND: head,
        FIXED: replace(head, rank="fixed noise"),
        "Random masks, new in each round": replace(head, rank="new noise"),
        "Labelled spans, `head`": replace(head, spans="labelled"),
    }


def cells(outcomes: list[ProseOutcome], unpruned: list[ProseOutcome]) -> list[str]:
    def average(field: str) -> float:
        return mean(getattr(outcome, field) for outcome in outcomes)

    return [
        f"{facts(outcomes):.1f}",
        ", ".join(f"{outcome.facts:.0f}" for outcome in outcomes),
        f"{facts(outcomes) / facts(unpruned):.2f}×",
        *(f"{average(field):.1f}" for field in ("in_long_passages", "exact", "guessed")),
        *(f"{average(field):.2f}" for field in ("rest_loss", "other_loss")),
        f"{average('tokens'):,.0f}",
    ]


def wikipedia(lab: Lab) -> list[Result]:
    found = {name: lab.repeat(run) for name, run in runs(lab).items()}
    unpruned = found[UNPRUNED]
    labelled = mean(outcome.labelled for outcome in unpruned)
    header = ["Training", "Facts", "By seed", "Gain", "In long passages", "Likeliest", "Guessed"]
    print_table(
        f"Wikipedia: {labelled:,.0f} labelled facts, {unpruned[0].parameters:,} parameters",
        [*header, "Loss on the rest", "Loss on other passages", "Tokens"],
        ([name, *cells(outcomes, unpruned)] for name, outcomes in found.items()),
    )
    return [
        compare("Wikipedia: `find_facts` against no pruning", found[FOUND], unpruned, 1.5),
        compare(
            "Wikipedia: `find_facts` against fixed random masks", found[FOUND], found[FIXED], 1
        ),
    ]
