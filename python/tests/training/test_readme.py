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

    runs = db.execute("SELECT run, facts FROM curate.runs('losses')").fetchall()
    assert runs == [("focused", 100)]
    facts = db.execute("SELECT fact FROM curate.fact_decisions('cut_r1')").fetchall()
    assert len(facts) == 100 and all(re.fullmatch(r"1\d{3}", fact) for (fact,) in facts)
    weights = db.execute("SELECT weight FROM curate.loss_weights('cut_r1')").fetchall()
    assert min(weights) < max(weights) == (16,)
