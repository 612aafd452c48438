"""filter and dedup_lines leave the text on its shards."""

import json

import pytest

from support import proxy
from support.sql import create, messages, operate

LINE = "This sentence fills the page with words, to make it far longer than its key. " * 4
PAGES = 200
COLUMNS = "id bigint, text text, topic text"


@pytest.fixture
def traffic(db, server):
    """Make a sharded corpus. Yield a function for the bytes sent so far, as a share of the text."""
    text = "".join(f"{LINE}Line l{n} of p@.\n" for n in range(20)) + "Subscribe to our newsletter."
    content = ((k, f"Page {k}.\n{text.replace('@', str(k))}", f"t{k % 4}") for k in range(PAGES))
    create(db, "docs", COLUMNS, content)
    db.execute(f"""
        CREATE EXTENSION postgres_fdw;
        CREATE SERVER shard FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
            host '{server.folder}', port '{proxy.PORT}', dbname '{db.info.dbname}',
            extensions 'pg_curate');
        CREATE USER MAPPING FOR PUBLIC SERVER shard OPTIONS (user 'postgres');
        CREATE FOREIGN TABLE sharded ({COLUMNS}) SERVER shard OPTIONS (table_name 'docs');
        CREATE TABLE blocked AS SELECT 't0' AS topic""")
    with proxy.counting(server) as sizes:
        yield lambda: sum(sizes) / (PAGES * len(text))


def test_a_chain_fetches_no_text(db, traffic):
    rules = {
        "blocked": "topic IN (SELECT topic FROM blocked)",
        "first": "text ~ '^Page 1[.]'",
        "short": "(curate.quality(text)).words < 2",
    }
    with messages(db) as said:
        summaries = [
            operate(db, "filter", "sharded", "good", drop_if=json.dumps(rules)),
            operate(db, "filter", "good", "better", presets="{fineweb}"),
            operate(db, "dedup_lines", "better", "body"),
            operate(
                db, "filter", "body", "last", drop_if=json.dumps({"late": "text !~ 'p..?[.]$'"})
            ),
        ]
    assert [summary.rows_out for summary in summaries] == [149, 149, 149, 74]
    assert said == []
    assert 0 < traffic() < 0.25


def test_says_which_rule_fetches_text(db, traffic):
    rules = {"quoted": "text IN (SELECT topic FROM blocked)", "short": "length(text) < 2"}
    with messages(db) as said:
        operate(db, "filter", "sharded", "good", drop_if=json.dumps(rules))
    assert said == ['NOTICE: each pass fetches the text from the shards, for rule "quoted"']
    assert traffic() > 1
