"""The README's example of pruning runs in psql as it is written."""

import os
import re
import sys
from pathlib import Path

import pytest

from support.server import ROOT

transformers = pytest.importorskip("transformers")


def test_the_example_of_pruning(server, db, tmp_path, monkeypatch):
    blocks = re.findall(r"^```sql\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    (script,) = [block for block in blocks if "pg-curate train" in block]
    try:
        transformers.AutoConfig.from_pretrained(re.search(r"--model (\S+)", script)[1])
    except OSError:
        pytest.skip("the example's model cannot be downloaded")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    Path("example.sql").write_text(script)
    server.client("psql", "-X", "--set=ON_ERROR_STOP=1", "-f", "example.sql", dbname=db.info.dbname)

    assert db.execute("SELECT run, facts FROM curate.runs('losses')").fetchall() == [
        ("pruned", 100)
    ]
    facts = db.execute("SELECT fact, kept FROM curate.fact_decisions('cut_r2')").fetchall()
    assert all(re.fullmatch(r"1\d{3}", fact) for fact, _ in facts)
    assert 0.25 < sum(kept for _, kept in facts) / len(facts) < 0.45
