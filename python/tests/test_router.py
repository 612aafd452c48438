"""Router ranks as curate.route does, outlives the database, and picks draft models."""

import gzip
import json
import random
import subprocess
import sys
from math import log2

import pytest

from pg_curate import CurateError, Router
from pg_curate.words import TOKENIZERS

SMOOTHINGS = ("pooled", "floor")
COUNTS = {"law": {"court": 3, "the": 1}, "sport": {"goal": 1, "the": 1}}
FORMAT_1 = (
    '{"format":1,"tokenizer":"simple_casefold",'
    '"domains":{"law":{"court":3,"the":1},"sport":{"goal":1,"the":1}}}\n'
)


@pytest.fixture
def router():
    return Router(COUNTS, "simple_casefold")


def make_domains(db, rows, tokenizer="standard"):
    db.execute("CREATE TABLE domains (name text, words curate.unigram)")
    db.execute(
        """INSERT INTO domains
           SELECT name, curate.unigram_agg(text, %s)
           FROM unnest(%s::text[], %s::text[]) AS docs(name, text) GROUP BY name""",
        [tokenizer, *map(list, zip(*rows, strict=True))],
    )


def assert_routes_as_sql(db, router, prompts):
    query = "SELECT name, uce, margin FROM curate.route(%s, 'domains', %s)"
    for prompt in prompts:
        for smoothing in SMOOTHINGS:
            expected = db.execute(query, [prompt, smoothing]).fetchall()
            assert router.route(prompt, smoothing) == [
                pytest.approx(row, abs=1e-9) for row in expected
            ], (prompt, smoothing)


def test_pooled_blends_shares_and_skips_unknown_words(router):
    law = -(2 * log2(0.7 * 3 / 4 + 0.3 * 3 / 6) + log2(0.3 * 1 / 6)) / 3
    sport = -(2 * log2(0.3 * 3 / 6) + log2(0.7 * 1 / 2 + 0.3 * 1 / 6)) / 3
    assert router.route("Court, court, goal, zebra") == [
        pytest.approx(("law", law, sport - law)),
        pytest.approx(("sport", sport, None)),
    ]


def test_floor_counts_each_missing_word_once(router):
    law, sport = -(2 * log2(3 / 6) + 2 * log2(1 / 6)) / 4, 2.0
    assert router.route("Court, court, goal, zebra", "floor") == [
        pytest.approx(("law", law, sport - law)),
        pytest.approx(("sport", sport, None)),
    ]


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_ranks_real_multilingual_text_as_sql_does(db, shared_data, tmp_path, tokenizer):
    with gzip.open(shared_data / "corpora/xquad.jsonl.gz") as lines:
        rows = random.Random(0).sample([json.loads(line) for line in lines], 400)
    make_domains(db, [(row["lang"], row["text"]) for row in rows[:300]], tokenizer)
    Router.from_database("domains").save(tmp_path / "router.json")
    router = Router.load(tmp_path / "router.json")

    assert (router.tokenizer, len(router.names)) == (tokenizer, 12)
    assert_routes_as_sql(db, router, [row["text"] for row in rows[300:]])
    firsts = [
        (best.name, row["lang"]) for row in rows[300:] for best in router.route(row["text"])[:1]
    ]
    assert sum(routed == language for routed, language in firsts) >= 90


def test_ties_null_words_and_unknown_prompts_go_as_in_sql(db):
    names = ["😀", "\uffee", "é", "b", "a", "B", ""]
    make_domains(
        db, [*((name, "one two two") for name in names), ("other", "three"), ("none", None)]
    )
    router = Router.from_database("domains")

    assert [route.name for route in router.route("two")] == [*reversed(names), "other"]
    assert router.route("four") == router.route("four", "floor") == router.route("?!") == []
    assert_routes_as_sql(db, router, ["two", "three one four", "four", "?!", ""])


def test_reads_a_view_with_an_awkward_name(db, dsn, monkeypatch):
    make_domains(db, [("law", "court"), ("sport", "goal")])
    db.execute('CREATE VIEW "100% Mine" AS SELECT words, 1 AS extra, name FROM domains')
    monkeypatch.setenv("PGDATABASE", "absent")
    assert Router.from_database('"100% Mine"', dsn=dsn).names == ["law", "sport"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("DROP TABLE domains", 'relation "domains" does not exist'),
        ("ALTER TABLE domains DROP words", 'no column "words"'),
        ("ALTER TABLE domains ALTER words TYPE text", "must have the type curate.unigram"),
        ("INSERT INTO domains TABLE domains", '"law" more than once'),
        ("INSERT INTO domains VALUES ('x', curate.to_unigram('x', 'simple'))", "simple and stand"),
        ("UPDATE domains SET words = curate.to_unigram('?')", '"law" has no words'),
        ("UPDATE domains SET name = NULL", "NULL name"),
        ("TRUNCATE domains", "at least one domain"),
    ],
)
def test_a_bad_relation_is_refused(db, change, message):
    make_domains(db, [("law", "court")])
    db.execute(change)
    with pytest.raises(CurateError, match=message):
        Router.from_database("domains")


def test_format_1_is_written_and_read(router, tmp_path):
    path = tmp_path / "router.json"
    Router({"sport": {"the": 1, "goal": 1}, "law": COUNTS["law"]}, "simple_casefold").save(path)
    assert path.read_text() == FORMAT_1
    assert list(tmp_path.iterdir()) == [path]

    path.write_text(FORMAT_1.replace("{", '{"added later":true,', 1))
    assert Router.load(str(path)).route("The COURT") == router.route("The COURT")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"format":2}', "has format 2; upgrade pg_curate"),
        (FORMAT_1[:-9].encode(), "is not a saved router"),
        (b"[]", "is not a saved router"),
        (b'{"a":"\xff"}', "is not a saved router"),
        (b'{"format":1}', "missing required field `tokenizer`"),
        (FORMAT_1.replace("3", "1.5").encode(), "Expected `int`"),
        (FORMAT_1.replace("3", "0").encode(), 'domain "law" has a count below 1'),
        (FORMAT_1.replace("simple_casefold", "bpe").encode(), 'unknown tokenizer "bpe"'),
    ],
)
def test_a_bad_file_is_refused(tmp_path, content, message):
    (tmp_path / "router.json").write_bytes(content)
    with pytest.raises(CurateError, match=message):
        Router.load(tmp_path / "router.json")


def test_a_saved_router_needs_neither_a_database_nor_pytorch(tmp_path):
    (tmp_path / "router.json").write_text(FORMAT_1)
    program = (
        "import sys; from pg_curate import Router;"
        "print(Router.load('router.json').route('goal')[0].name, 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    assert output.split() == [b"sport", b"False"]


def test_pick_falls_back_to_the_default(router):
    drafters = {"law": "lawyer"}
    margin = router.route("court")[0].margin
    assert router.pick("court", drafters, "general", min_margin=margin) == "lawyer"
    assert router.pick("court", drafters, "general", min_margin=margin + 0.01) == "general"
    assert router.pick("goal", drafters, "general") == "general"
    assert router.pick("zebra", drafters) is None
    assert Router({"law": {"court": 1}}).pick("court", drafters, min_margin=9) == "lawyer"


def test_pick_follows_the_smoothing():
    router = Router({"large": {"court": 50, "the": 50}, "small": {"goal": 1}})
    drafters = {name: name for name in router.names}
    assert router.pick("court x y z", drafters) == "large"
    assert router.pick("court x y z", drafters, smoothing="floor") == "small"


def test_bad_arguments_are_refused(router):
    with pytest.raises(CurateError, match='no domain "Law"; the domains are law, sport'):
        router.pick("court", {"Law": "lawyer"})
    with pytest.raises(CurateError, match='smoothing must be "pooled" or "floor", not "none"'):
        router.route("court", "none")


def test_assisted_generation_runs_the_picked_drafter(router):
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(
        vocab_size=128, n_embd=16, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0
    )
    torch.manual_seed(0)
    model, *small = (transformers.GPT2LMHeadModel(config).eval() for _ in range(3))
    drafters = dict(zip(router.names, small, strict=True))
    ran = set()
    for name, drafter in drafters.items():
        drafter.register_forward_hook(lambda *_, name=name: ran.add(name))

    for prompt, expected in [("the court", {"law"}), ("the goal", {"sport"}), ("zebra", set())]:
        ran.clear()
        tokens = torch.tensor([list(prompt.encode())])
        assistant = router.pick(prompt, drafters)
        assisted = model.generate(tokens, max_new_tokens=8, assistant_model=assistant)
        assert ran == expected
        assert assisted.tolist() == model.generate(tokens, max_new_tokens=8).tolist()
