"""filter and dedup_lines leave the text on its shards."""

import json
from contextlib import ExitStack

import pytest
from test_shards import COLUMNS, shard_servers, shards  # noqa: F401

from support import proxy
from support.sql import create, messages, operate

LINE = "This sentence fills the page with words, to make it far longer than its key. " * 4
PAGES = 100


@pytest.fixture
def traffic(corpus, shards, shard_servers):  # noqa: F811
    """A function that gives the bytes sent so far, as a share of the text."""
    text = "\n".join(f"{LINE}Line {n}." for n in range(20))
    with ExitStack() as stack:
        counted = []
        for n, (shard, server) in enumerate(zip(shards, shard_servers, strict=True)):
            keys = range(n * 1000, n * 1000 + PAGES)
            create(shard, "docs", COLUMNS, ((k, f"Page {k}.\n{text}", f"t{k % 4}") for k in keys))
            corpus.execute(f"ALTER SERVER shard{n} OPTIONS (SET port '{proxy.PORT}')")
            counted.append(stack.enter_context(proxy.counting(server)))
        corpus.execute("CREATE TABLE blocked AS SELECT 't0' AS topic")
        yield lambda: sum(map(sum, counted)) / (2 * PAGES * len(text))


def test_a_chain_fetches_no_text(corpus, traffic):
    rules = {
        "blocked": "topic IN (SELECT topic FROM blocked)",
        "first": "text ~ '^Page 1[.]'",
        "short": "(curate.quality(text)).words < 2",
    }
    with messages(corpus) as said:
        summaries = [
            operate(corpus, "filter", "sharded", "good", drop_if=json.dumps(rules)),
            operate(corpus, "filter", "good", "better", presets="{fineweb}"),
            operate(corpus, "dedup_lines", "better", "body"),
            operate(corpus, "filter", "body", "last", drop_if='{"long": "length(text) > 8"}'),
        ]
    assert [summary.rows_out for summary in summaries] == [149, 149, 149, 74]
    assert said == []
    assert 0 < traffic() < 0.25


def test_says_which_rule_fetches_text(corpus, traffic):
    rules = {"quoted": "text IN (SELECT topic FROM blocked)", "short": "length(text) < 2"}
    with messages(corpus) as said:
        operate(corpus, "filter", "sharded", "good", drop_if=json.dumps(rules))
    assert said == ['NOTICE: each pass fetches the text from the shards, for rule "quoted"']
    assert traffic() > 1
