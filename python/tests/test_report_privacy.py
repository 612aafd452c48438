"""Nothing that a chain redacts is left in its report or its exports."""

import json
import random
import re
from pathlib import Path

import pytest

from support.sql import create

# Each part that would give a person away, even alone or in bare words.
TRACES = ["zorblat", "quuxcorp", "3395", "4111", "69.160", "vexworth", "tr0ub4dor"]
SIGNATURE = "Write to ada.zorblat@quuxcorp.se or ask Vexworth about all of this today."


def traces(path):
    content = re.sub(r"<svg.*?</svg>|digest.{40}", "", Path(path).read_text(), flags=re.S).lower()
    return [trace for trace in TRACES if trace in content]


@pytest.fixture
def chain(db):
    """Every step that quotes comes before redact, and drops or trims rows with private data."""
    rng = random.Random(0)

    def prose(words):
        made = ("".join(rng.choices("abcdefgh", k=5)) for _ in range(words))
        return " ".join(made).capitalize() + "."

    item = f"From 81.2.69.160 wrote bo.zorblat@quuxcorp.se today. {prose(24)}"
    texts = [f"{prose(90)} Phone:\n467 3395\n{prose(20)}\n{SIGNATURE}" for _ in range(8)]
    texts += [texts[0].replace(" ", " 4111 1111 1111 1111 ", 1), f"{prose(30)} {item}"]
    # These are cut short within an address, or have a number that only meta explains.
    texts += ["spam " + "x" * 580 + " ada.zorblat@quuxcorp.se", "spam 467 3395"]
    texts += ["password=tr0ub4dor\n" * 9]
    meta = {"source": "list@quuxcorp.se", "phone": "467 3395"}
    meta["messages"] = [{"role": "user", "content": SIGNATURE}]
    rows = [(n, text, json.dumps(meta), "Vexworth") for n, text in enumerate(texts)]
    create(db, "docs", "id integer, text text, meta jsonb, author text", rows)
    create(db, "bench", "id text, text text", [("q1", item)])
    rules = {
        "spam": "text ~ 'spam' AND author = 'Vexworth'",
        "echo": "(curate.quality(text)).repeated_lines > 0.5",
    }
    db.execute("SELECT curate.filter('docs', 'good', %s)", [json.dumps(rules)])
    db.execute("""
        SELECT curate.dedup('good', 'single', similarity => 0.8);
        SELECT curate.decontaminate('single', 'bench', 'fair');
        CREATE TABLE losses AS SELECT id, int4range(length(text) - 60, length(text) - 50) AS span,
                                      id::float8 AS loss FROM fair;
        SELECT curate.prune('fair', 'losses', 'masked', quantile => 0.5, method => 'head');
        SELECT curate.dedup_lines('masked', 'body', max_documents => 5);
        SELECT curate.redact('body', 'safe', patterns => '{"name": "Vexworth"}')""")


def test_the_report_quotes_no_step_unredacted(chain, command):
    command("report", "body", "before.html")
    assert traces("before.html") == TRACES

    command("report", "safe", "after.html")
    assert traces("after.html") == []
    page = Path("after.html").read_text()
    assert "<del>Write to [EMAIL] or ask [NAME] about all of this today.</del>" in page
    assert "spam [PHONE]" in page
    assert re.search(r"\[PHONE\]<td[^>]*>meta<td[^>]*>8<td[^>]*>8", page)


def test_a_role_that_cannot_tell_what_is_redacted_gets_no_quotation(
    chain, db, command, monkeypatch
):
    role = f"{db.info.dbname}_reader"
    db.execute(f"""SELECT curate.dedup('safe', 'last'); CREATE ROLE {role} LOGIN;
                   GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role};
                   REVOKE SELECT ON safe, safe_decisions, safe_record FROM {role}""")
    monkeypatch.setenv("PGUSER", role)
    command("report", "last", "report.html")
    assert traces("report.html") == []


@pytest.mark.parametrize("name", ["out.jsonl", "out.parquet"])
def test_an_export_and_its_manifest(db, command, name):
    turns = [{"role": "user", "content": f'"Å"\n{SIGNATURE} Your phone?'}]
    turns += [{"role": "assistant", "content": "467 3395"}]
    Path("chats.jsonl").write_text(json.dumps({"messages": turns}))
    command("load", "chats", "chats.jsonl")
    db.execute("""SELECT curate.redact('chats', 'safe', patterns => '{"name": "Vexworth"}');
                  SELECT curate.dedup('safe', 'single')""")
    command("export", "single", name)
    command("load", "back", name)
    Path("back.txt").write_text(str(db.execute("SELECT text, meta FROM back").fetchall()))
    assert Path("back.txt").read_text().count("[PHONE]") == 2
    assert traces("back.txt") == traces(next(Path().glob("*.manifest"))) == []
