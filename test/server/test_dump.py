"""pg_dump and pg_restore keep values, selections and digests."""

import pytest

from support.corpus import OPERATIONS, run, selection
from support.sql import operate, rows

OUTPUTS = [*OPERATIONS, "last", '"Odd schema".renamed']


def contents(db):
    queries = [
        "SELECT s::text FROM curate.selections s ORDER BY 1",
        "SELECT topic, words::text, imprint::text FROM rollup ORDER BY 1",
        "SELECT doubled::text FROM doubling ORDER BY 1",
        "SELECT * FROM recorded_trajectories ORDER BY id",
        *(f"SELECT * FROM {output} ORDER BY id" for output in OUTPUTS),
    ]
    return [rows(db, query) for query in queries], [selection(db, label) for label in OPERATIONS]


@pytest.mark.parametrize("form", ["plain", "custom"])
def test_dump_and_restore(server, corpus, tmp_path, form):
    digests = {label: run(corpus, label, output=label)[0][-1] for label in OPERATIONS}
    digests["last"] = operate(
        corpus, "prune", "greedy_lines", "losses", "last", quantile=0.5
    ).digest
    digests[OUTPUTS[-1]] = operate(corpus, "dedup", "last", "first_name").digest
    corpus.execute("""
        CREATE SCHEMA "Odd schema";
        ALTER VIEW first_name RENAME TO renamed;
        ALTER VIEW renamed SET SCHEMA "Odd schema";
        CREATE TABLE rollup AS
        SELECT topic, curate.unigram_agg(text) AS words,
               curate.imprint_agg(text, (SELECT curate.unigram_agg(text) FROM target)) AS imprint
        FROM docs GROUP BY topic;
        CREATE MATERIALIZED VIEW doubling AS
        SELECT words + words AS doubled
        FROM rollup, greedy_lines WHERE id < 9 AND imprint = imprint;
        SELECT curate.create_loss_table('docs', 'recorded');
        INSERT INTO recorded (run, step, id, loss, tokens)
        SELECT 'r', 1, id, loss, 1 FROM losses""")

    dump = tmp_path / "dump"
    server.client("pg_dump", f"--format={form}", f"--file={dump}", dbname=corpus.info.dbname)
    name = server.create_database(extension=False)
    if form == "plain":
        server.client("psql", "-X", "--set=ON_ERROR_STOP=1", f"--file={dump}", dbname=name)
    else:
        server.client("pg_restore", "--exit-on-error", "--jobs=2", f"--dbname={name}", dump)

    with server.connect(name) as restored:
        assert contents(restored) == contents(corpus)
        restored.execute("SET search_path = ''")
        for output, digest in digests.items():
            qualified = output if "." in output else f"public.{output}"
            assert rows(restored, "SELECT * FROM curate.verify(%s)", qualified) == [(0, 0, 0, [])]
            assert rows(restored, "SELECT digest FROM curate.refresh(%s)", qualified)[-1] == (
                digest,
            )
