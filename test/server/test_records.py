"""An output's record, and what chain, masks and copies make of it."""

import psycopg
import pytest
from psycopg.errors import ObjectNotInPrerequisiteState

from support.corpus import OPERATIONS, run, selection
from support.sql import column, operate, rows, value


@pytest.fixture
def masked(corpus):
    """The corpus, with the output pruned, which masks the start of about half of its rows."""
    corpus.execute("CREATE TABLE spans AS SELECT *, int4range(0, 2) AS span FROM losses")
    operate(corpus, "prune", "docs", "spans", "pruned", quantile=0.5, method="head")
    return corpus


def masks(db, relation):
    return dict(rows(db, "SELECT id::bigint, masked_spans::text FROM curate.masks(%s)", relation))


def test_masks_hold_through_later_steps_and_views(masked):
    expected = dict(
        rows(masked, "SELECT id, '{[0,2)}' FROM pruned_decisions WHERE masked_spans <> '{}'")
    )
    assert len(expected) > 200 and masks(masked, "pruned") == expected
    masked.execute("CREATE VIEW mine AS SELECT * FROM pruned WHERE id % 2 = 0")
    operate(masked, "sample", "mine", "drawn", keep=0.5)
    masked.execute("CREATE VIEW renamed AS SELECT id AS key, text AS body FROM drawn")
    kept = {key: expected[key] for key in column(masked, "SELECT id FROM drawn") if key in expected}
    assert kept and masks(masked, "drawn") == kept
    assert len(rows(masked, "SELECT FROM curate.masks('renamed', 'key', 'body')")) == len(kept)
    with pytest.raises(psycopg.errors.UndefinedColumn):
        masks(masked, "renamed")
    assert rows(masked, "SELECT step, output::text, source::text FROM curate.chain('renamed')") == [
        (1, "pruned", "docs"),
        (2, "drawn", "mine"),
    ]
    assert masks(masked, "docs") == {} and rows(masked, "SELECT FROM curate.chain('docs')") == []


def test_the_masks_of_two_steps_add_up(masked):
    masked.execute("CREATE TABLE more AS SELECT id, id AS loss, int4range(4, 5) AS span FROM docs")
    operate(masked, "prune", "pruned", "more", "twice", quantile=0.5, method="head")
    assert set(masks(masked, "twice").values()) == {"{[0,2)}", "{[4,5)}", "{[0,2),[4,5)}"}


def test_masks_of_a_text_that_a_view_edits_are_an_error(masked):
    run(masked, "greedy_lines", "pruned", "lines")
    masked.execute("""CREATE VIEW shouted AS SELECT id, upper(text) AS text FROM pruned;
                      CREATE VIEW cut_and_shouted AS SELECT id, upper(text) AS text FROM lines""")
    for relation in ("shouted", "cut_and_shouted"):
        with pytest.raises(ObjectNotInPrerequisiteState, match=r"id \d+ was edited after"):
            masks(masked, relation)


def test_comments_have_no_say(server, masked, tmp_path):
    expected = masks(masked, "pruned")
    masked.execute("COMMENT ON TABLE pruned_decisions IS 'mine'; SELECT curate.refresh('pruned')")
    assert value(masked, "SELECT obj_description('pruned_decisions'::regclass)") == "mine"
    server.client("pg_dump", "--no-comments", f"--file={tmp_path}/dump", dbname=masked.info.dbname)
    name = server.create_database(extension=False)
    server.client("psql", "-X", "--set=ON_ERROR_STOP=1", f"--file={tmp_path}/dump", dbname=name)
    with server.connect(name) as restored:
        assert masks(restored, "pruned") == expected
        restored.execute("SELECT curate.refresh('pruned'); SELECT curate.drop_selection('pruned')")


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM chosen_record",
        """INSERT INTO chosen_record
           SELECT 2, layout, output, decisions, attachments, header, details FROM chosen_record""",
        "UPDATE chosen_record SET header = '{}'",
        'UPDATE chosen_record SET header = header || \'{"created_at": "never"}\'',
        "UPDATE chosen_record SET details = '{}'",
        "UPDATE chosen_record SET pg_curate_format = 0",
        "DELETE FROM chosen_record; INSERT INTO chosen_record TABLE other_record",
    ],
)
def test_a_damaged_record(corpus, damage):
    expected = run(corpus, "sample")
    run(corpus, "dedup", output="other")
    corpus.execute(damage)
    for function in ("refresh", "verify"):
        with pytest.raises(ObjectNotInPrerequisiteState, match=r"(?s)damaged.*replace => true"):
            corpus.execute(f"SELECT curate.{function}('chosen')")
    assert len(rows(corpus, "TABLE curate.selections")) == 2
    assert run(corpus, "sample") == expected
    corpus.execute("SELECT curate.refresh('chosen', only_new => true)")


def test_a_newer_record_is_left_alone(corpus):
    run(corpus, "sample")
    corpus.execute("UPDATE chosen_record SET pg_curate_format = 4")
    for call in (
        "refresh('chosen')",
        "masks('chosen')",
        "dedup('docs', 'chosen', replace => true)",
    ):
        with pytest.raises(ObjectNotInPrerequisiteState, match=r"(?s)format 4.*Update pg_curate"):
            corpus.execute(f"SELECT curate.{call}")


@pytest.mark.parametrize("state", ["NULL", "(SELECT state FROM other_record)"])
def test_a_state_that_does_not_fit(corpus, state):
    run(corpus, "sample")
    operate(corpus, "sample", "docs", "other", keep=0.9)
    corpus.execute(f"UPDATE chosen_record SET state = {state}")
    with pytest.raises(ObjectNotInPrerequisiteState, match=r"(?s)does not fit.*without only_new"):
        corpus.execute("SELECT curate.refresh('chosen', only_new => true)")
    corpus.execute("SELECT curate.refresh('chosen'), curate.refresh('chosen', only_new => true)")


def test_a_users_table_with_the_records_name_is_left_alone(corpus):
    corpus.execute("CREATE TABLE chosen_record AS SELECT 'mine' AS note")
    for _ in range(2):
        run(corpus, "dedup")
        corpus.execute("DROP VIEW chosen; DROP TABLE chosen_decisions")
    run(corpus, "dedup")
    corpus.execute("SELECT curate.drop_selection('chosen')")
    assert column(corpus, "SELECT relname FROM pg_class WHERE relname ~ '^chosen'") == [
        "chosen_record"
    ]
    assert value(corpus, "TABLE chosen_record") == "mine"


@pytest.mark.parametrize(
    "label", [label for label, (_, _, options) in OPERATIONS.items() if "group_by" in options]
)
def test_verify_sees_a_change_of_group(corpus, label):
    run(corpus, label)
    corpus.execute("""UPDATE docs SET topic = CASE WHEN topic IS NULL THEN '' END WHERE id <= 20;
                      ALTER TABLE docs ADD unread integer DEFAULT 1""")
    assert rows(corpus, "SELECT * FROM curate.verify('chosen')") == [(20, 0, 0, [])]


def test_copies_multiply_along_a_chain(corpus):
    operate(corpus, "sample", "docs", "doubled", keep=2, max_copies=2)
    operate(corpus, "sample", "doubled", "tripled", keep=3, max_copies=3)
    assert rows(corpus, "SELECT copies, count(*) FROM curate.copies('tripled') GROUP BY 1") == [
        (6, 600)
    ]
    assert len(selection(corpus, "tripled")[1]) == 600
    assert rows(corpus, "SELECT FROM curate.copies('docs')") == []


def test_another_operation_drops_what_belonged_to_the_old_one(corpus):
    views = "SELECT relname FROM pg_class WHERE relname ~ '^chosen' AND relkind = 'v' ORDER BY 1"
    run(corpus, "filter")
    assert column(corpus, views) == ["chosen", "chosen_rules"]
    run(corpus, "dedup")
    assert column(corpus, views) == ["chosen"]


@pytest.mark.parametrize(("function", "output"), [("masks", "pruned"), ("copies", "doubled")])
def test_views_that_hide_where_a_row_came_from(masked, function, output):
    operate(masked, "sample", "docs", "doubled", keep=2, max_copies=2)
    masked.execute("CREATE TABLE others AS SELECT id + 1000 AS id, text, topic FROM docs")

    def through(query):
        masked.execute(f"DROP VIEW IF EXISTS mine; CREATE VIEW mine AS {query}")
        return sorted(rows(masked, f"SELECT id FROM curate.{function}('mine')"))

    expected = through(f"TABLE {output}")
    assert expected and through(f"TABLE {output} UNION ALL TABLE others") == expected
    assert through(f"SELECT o.* FROM {output} o JOIN docs USING (id)") == expected
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="which rows"):
        through(f"SELECT * FROM {output} WHERE id < 9 UNION ALL SELECT * FROM docs WHERE id > 9")
    for key in ("id + 1000", "'a' || id"):
        with pytest.raises(ObjectNotInPrerequisiteState, match="does not hold the keys"):
            through(f"SELECT {key} AS id, text FROM {output}")


def test_the_digest_counts_copies(corpus):
    def digest(**options):
        return operate(corpus, "sample", "docs", "chosen", **options).digest

    once, twice, thrice = (digest(keep=keep, max_copies=3) for keep in (1, 2, 3))
    assert len({once, twice, thrice}) == 3 and once == digest(keep=1)
