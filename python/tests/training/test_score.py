"""pg-curate score."""

import json
import shutil
import subprocess
import sys

import pytest
import torch

from pg_curate.training.corpus import Corpus
from pg_curate.training.score import read_share


def test_each_row_gets_its_summed_loss(docs, cli, model, tokenizer, texts, reference):
    said = cli("score docs --losses new --max-length 8 --batch-size 5")
    assert 'scored 23 rows as step 0 of run "r"' in said
    rows = docs.execute(
        "SELECT id, loss, tokens FROM new JOIN docs USING (id)"
        " WHERE span IS NULL AND text_hash = curate.text_hash(text) ORDER BY id"
    ).fetchall()
    assert [row[0] for row in rows] == list(texts)
    for key, *found in rows:
        assert found == pytest.approx(reference(model, tokenizer, texts[key], 8), rel=1e-5)


def test_facts_from_markup_and_from_a_column_agree(marked_docs, cli):
    marked_docs.execute(r"""
        CREATE VIEW plain AS
        SELECT id, bare AS text, ARRAY[int4range(7, 7 + length(id::text)),
               int4range(17 + length(id::text), strpos(bare, '.') - 1)] AS answers
        FROM docs, regexp_replace(text, '<\|\w+\|>', '', 'g') bare""")
    assert "scored 46 facts" in cli("score docs --losses losses")
    cli("score plain --losses losses --run listed --spans-column answers --pack")
    query = """
        SELECT substr(text, lower(span) + 1, upper(span) - lower(span)), tokens, loss
        FROM losses JOIN {} USING (id) WHERE run = '{}' ORDER BY id, span"""
    marked = marked_docs.execute(query.format("docs", "r")).fetchall()
    listed = marked_docs.execute(query.format("plain", "listed")).fetchall()
    assert [answer for answer, _, _ in marked[:4]] == ["1", "Lima", "2", "Zürich"]
    assert marked == [(*row[:2], pytest.approx(row[2], rel=1e-4)) for row in listed]
    assert "scored 23 rows" in cli("score docs --losses losses --run rows --no-facts")


def test_a_retried_job_counts_once_and_edited_text_is_stale(docs, cli):
    for _ in range(2):
        cli("score docs --losses losses --step 4")
    assert "as step 5" in cli("score docs --losses losses")
    docs.execute("UPDATE docs SET text = 'edited' WHERE id = 3")
    docs.execute(
        "SELECT curate.prune('docs', 'losses', 'p', quantile => 0.5, method => 'head', step => 4)"
    )
    reasons = docs.execute("SELECT reason, count(*) FROM p_decisions GROUP BY 1").fetchall()
    assert dict(reasons) == {"kept": 11, "over_capacity": 11, "stale": 1}


def test_exported_files_need_no_database(docs, cli, tmp_path):
    cli("export docs out/docs.jsonl.zst --shards 2")
    cli("score docs --losses losses --run direct")
    cli(f"score out/ --losses l.parquet --dsn host={tmp_path}")
    cli("load-losses losses l.parquet")
    query = """
        SELECT count(*) FROM losses a JOIN losses b USING (step, id, tokens, text_hash)
        WHERE a.run = 'direct' AND b.run = 'r' AND abs(a.loss - b.loss) < 1e-3"""
    assert docs.execute(query).fetchone() == (23,)


def test_a_model_from_a_config_follows_the_seed(cli, model_dir, docs_file, tmp_path):
    (tmp_path / "bare").mkdir()
    shutil.copy(model_dir / "config.json", "bare")
    options = [
        f"--model bare/config.json --tokenizer {model_dir}",
        f"--model bare --tokenizer {model_dir}",
        "--from-scratch",
        "--from-scratch --seed 1",
    ]
    for i, option in enumerate(options):
        cli(f"score docs.jsonl --losses {i}.jsonl {option}")
    found = [(tmp_path / f"{i}.jsonl").read_text() for i in range(4)]
    assert found[0] == found[1] == found[2] != found[3]
    assert "--tokenizer" in cli("score docs.jsonl --losses l.jsonl --model bare", status=1)


def test_one_row_with_a_nan_does_not_cost_the_rest(cli, model, tokenizer, docs_file, tmp_path):
    with docs_file.open("a") as file:
        file.write(json.dumps({"id": 99, "text": "x" * 60}))
    with torch.no_grad():
        model.transformer.wpe.weight[55] = torch.nan
    model.save_pretrained("broken")
    tokenizer.save_pretrained("broken")
    said = cli("score docs.jsonl --losses l.jsonl --model broken --batch-size 1", status=1)
    assert "nan for id 99" in said
    assert len((tmp_path / "l.jsonl").read_text().splitlines()) == 23


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("nothing --losses losses", 'relation "nothing" does not exist'),
        ("docs --losses losses --text-column body", 'no column "body"'),
        ("docs --losses docs", 'no column "run"'),
        ("empty --losses losses", "empty has no rows with text"),
        ("docs --losses l.csv", "must end in .jsonl or .parquet"),
        ("docs --losses losses --model ./absent", "does not exist"),
        ("docs --losses losses --max-length 65", "takes 64 tokens"),
    ],
)
def test_failures_take_one_line(docs, cli, options, message):
    docs.execute("CREATE TABLE empty (LIKE docs)")
    (line,) = cli(f"score {options}", status=1).splitlines()
    assert message in line


def test_the_options_load_without_pytorch():
    code = "import sys, pg_curate.cli as c; c.build_parser(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_markup_that_a_page_merely_quotes(docs, cli):
    docs.execute("UPDATE docs SET text = 'Write <|start_of_fact|> first' WHERE id = 3")
    assert "--no-facts" in cli("score docs --losses losses", status=1)
    docs.execute("UPDATE docs SET text = text || ', and <|end_of_fact|> last' WHERE id = 3")
    assert "facts in only 1 of 23 rows" in cli("score docs --losses losses")
    assert "scored 23 rows" in cli("score docs --losses losses --no-facts")


def test_the_model_and_tokenizer_are_recorded(docs, cli, model, model_dir):
    cli("score docs --losses losses --precision bf16 --batch-tokens 40")
    cli("score docs --losses losses --run exact")
    query = "SELECT run, model, tokenizer, parameters, options->>'precision' FROM losses_runs"
    same = str(model_dir), str(model_dir), model.num_parameters()
    assert docs.execute(query).fetchall() == [("r", *same, "bf16"), ("exact", *same, "float32")]
    query = """
        SELECT max(abs(a.loss / b.loss - 1)), count(*) FROM losses a JOIN losses b USING (id)
        WHERE a.run = 'r' AND b.run = 'exact'"""
    error, rows = docs.execute(query).fetchone()
    assert 1e-5 < error < 0.02 and rows == 23
    assert "another model" in cli("score docs --losses losses --step 0 --from-scratch --seed 1", 1)


def test_ranks_take_whole_files_if_that_is_even(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    corpus = Corpus([tmp_path / "a.jsonl", tmp_path / "b.jsonl"])
    for sizes, expected in ((4, 4), [10, 11, 12, 13]), ((4, 2), [10, 12, 20]):
        for path, first, size in zip(corpus.names, (10, 20), sizes, strict=True):
            rows = ({"id": first + i, "text": "a"} for i in range(size))
            path.write_text("\n".join(map(json.dumps, rows)))
        assert [row.id for row in read_share(corpus).rows] == expected
