"""filter: users' rules, the presets, and whose rights a rule has."""

import json

import psycopg
import pytest
from psycopg import errors

from support.sql import column, create, messages, operate, rows, value

DOCS = [(1, "a b c", "good.org", 3), (2, "a", "bad.org", 1), (3, None, None, None)]
BLOCKED = "host IN (SELECT host FROM blocked)"


@pytest.fixture
def docs(db):
    create(db, "docs", "id bigint, text text, host text, edu integer", DOCS)
    create(db, "blocked", "host text", [("bad.org",)])
    return db


def run(db, output="good", corpus="docs", **rules):
    return operate(db, "filter", corpus, output, drop_if=json.dumps(rules))


def broken(db, output="good"):
    return dict(rows(db, f"SELECT id, rules FROM {output}_decisions"))


def test_every_broken_rule_is_recorded_in_byte_order(docs):
    summary = run(docs, low="edu < 2 -- a remark", blocked=BLOCKED, Short="length(text) < 2")
    assert (summary.rows_in, summary.rows_out) == (3, 2)
    assert rows(docs, "SELECT id, kept, reason, rules FROM good_decisions ORDER BY id") == [
        (1, True, "kept", []),
        (2, False, "Short", ["Short", "blocked", "low"]),
        (3, True, "kept", []),
    ]
    assert column(docs, "SELECT id FROM good ORDER BY id") == [1, 3]


@pytest.mark.parametrize(
    "condition",
    [
        "EXISTS (SELECT FROM blocked s WHERE s.host = docs.host)",
        "to_jsonb(docs) ->> 'edu' = '1'",
        "(curate.quality(text)).words / 2 = 0",
        "(SELECT q.words = 1 FROM curate.quality(text) q)",
        "host LIKE 'b%' AND text <> '$1; %s \\ '''",
        "CASE edu WHEN 1 THEN true END",
    ],
)
def test_forms_of_a_condition(docs, condition):
    name = 'it\'s "%s"'
    run(docs, **{name: condition})
    docs.execute("SELECT curate.refresh('good')")
    assert broken(docs) == {1: [], 2: [name], 3: []}


@pytest.mark.parametrize(
    "condition",
    [
        "edu <",
        "edu",
        "absent = 1",
        "true; DROP TABLE blocked",
        "true); DROP TABLE blocked; SELECT (true",
        "true) OR (false",
        "true FROM blocked",
        "true, false",
        "true /*",
        "count(*) > 1",
        "generate_series(1, 2) = 1",
        "rank() OVER () = 1",
        "edu = $1",
        "edu = 'many'",
        "ctid IS NULL",
        "host IN (SELECT host FROM passing)",
        " ",
        None,
        True,
    ],
)
def test_a_bad_rule_is_refused_by_name_before_any_work(docs, condition):
    docs.execute("CREATE SEQUENCE work; CREATE TEMPORARY TABLE passing (host text)")
    with pytest.raises(psycopg.Error, match='rule "faulty"') as caught:
        run(docs, counted="nextval('work') < 0", faulty=condition)
    assert not caught.value.sqlstate.startswith("XX")
    assert not value(docs, "SELECT is_called FROM work")
    assert value(docs, "SELECT count(*) FROM blocked") == 1
    assert not rows(docs, "SELECT FROM pg_class WHERE relname LIKE 'good%%'")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs drop_if, presets or both"),
        ({"drop_if": "{}", "presets": "{}"}, "needs drop_if, presets or both"),
        ({"presets": "{c4}"}, 'unknown preset "c4"'),
        ({"presets": "{NULL}"}, 'unknown preset "NULL"'),
        ({"drop_if": '["true"]'}, "must be an object"),
        ({"drop_if": '{"kept": "true"}'}, "cannot be named"),
        ({"drop_if": json.dumps({"x" * 64: "true"})}, "cannot be named"),
        ({"drop_if": '{"gopher_ellipses": "true"}', "presets": "{gopher}"}, "cannot be named"),
    ],
)
def test_bad_options(docs, options, message):
    with pytest.raises(psycopg.Error, match=message):
        operate(docs, "filter", "docs", "good", **options)


def test_names_are_resolved_once_and_follow_renames(docs):
    docs.execute("""CREATE SCHEMA lists; CREATE TABLE lists.blocked AS SELECT 'good.org' AS host;
                    SET search_path = lists, public""")
    run(docs, "public.good", blocked=BLOCKED)
    docs.execute("""RESET search_path; ALTER TABLE lists.blocked RENAME TO banned;
                    ALTER TABLE docs RENAME host TO site; SELECT curate.refresh('good')""")
    assert broken(docs) == {1: ["blocked"], 2: [], 3: []}

    docs.execute("DROP TABLE lists.banned CASCADE")
    with pytest.raises(errors.UndefinedTable, match=r"rules of .*good are gone"):
        docs.execute("SELECT curate.refresh('good')")


def test_an_operator_of_an_extension_is_never_taken_for_another(docs):
    docs.execute("CREATE EXTENSION citext; ALTER TABLE docs ALTER host TYPE citext")
    run(docs, equal="host = 'BAD.ORG'", among="host IN ('BAD.ORG', 'x')")
    assert broken(docs)[2] == ["among", "equal"]
    with pytest.raises(errors.FeatureNotSupported, match='rule "same" implies an operator'):
        run(docs, same="host IS NOT DISTINCT FROM 'BAD.ORG'")


def test_verify_and_only_new(docs):
    run(docs, low="edu < 2")
    docs.execute("""UPDATE docs SET edu = 0 WHERE id = 1; UPDATE docs SET host = '' WHERE id = 2;
                    INSERT INTO docs VALUES (4, 'd', '', 0)""")
    assert rows(docs, "SELECT * FROM curate.verify('good')") == [(1, 0, 1, [])]
    docs.execute("SELECT curate.refresh('good', only_new => true)")
    assert broken(docs) == {1: ["low"], 2: ["low"], 3: [], 4: ["low"]}


def test_the_view_of_rules_comes_and_goes_with_the_output(docs):
    parts = "SELECT relname FROM pg_class WHERE relname ~ '^good_rules' ORDER BY 1"
    docs.execute("CREATE TABLE good_rules ()")
    run(docs, low="edu < 2")
    run(docs, high="edu > 2")
    assert broken(docs) == {1: ["high"], 2: [], 3: []}
    assert column(docs, parts) == ["good_rules", "good_rules1"]
    docs.execute("SELECT curate.drop_selection('good')")
    assert column(docs, parts) == ["good_rules"]


def test_a_rule_has_the_rights_of_its_author(docs):
    docs.execute("""CREATE ROLE rule_author; GRANT CREATE ON SCHEMA public TO rule_author;
                    GRANT SELECT ON docs TO rule_author; SET ROLE rule_author""")
    with pytest.raises(errors.InsufficientPrivilege, match="blocked"):
        run(docs, blocked=BLOCKED)
    run(docs, other="current_user <> 'rule_author'")
    docs.execute("""RESET ROLE; INSERT INTO docs VALUES (4);
                    SELECT curate.refresh('good', only_new => true)""")
    assert value(docs, "SELECT count(*) FROM good") == 4
    assert value(docs, "SELECT rows_out FROM curate.refresh('good')") == 4


def test_a_value_at_its_limit(db):
    def text(words, hashes):
        return " ".join(["the", "and", *(f"w{n:02}{'#' * (n < hashes)}" for n in range(words - 2))])

    def lines(punctuated):
        return "\n".join(f"a line of words {n:030}{'.' * (n < punctuated)}" for n in range(25))

    create(db, "docs", "id int, text text", enumerate([text(50, 5), text(49, 0), text(50, 6)]))
    operate(db, "filter", "docs", "good", presets="{gopher}")
    assert broken(db) == {0: [], 1: ["gopher_few_words"], 2: ["gopher_hash_signs"]}
    create(db, "docs", "id int, text text", enumerate([lines(4), lines(3), None]))
    operate(db, "filter", "docs", "good", presets="{fineweb}")
    assert broken(db) == {0: [], 1: ["fineweb_punctuated_lines"], 2: ["fineweb_punctuated_lines"]}


def test_presets_equal_their_published_conditions(corpus):
    corpus.execute(
        "UPDATE docs SET text = repeat(coalesce(text, '') || E'\\n\\n', 1 + id::int % 3)"
    )
    conditions = dict(rows(corpus, "SELECT rule, condition FROM curate.presets()"))
    by_hand = run(corpus, "by_hand", **conditions)
    built_in = operate(
        corpus, "filter", "docs", "built_in", presets="{gopher,fineweb,any_language}"
    )
    assert by_hand.digest == built_in.digest
    assert broken(corpus, "by_hand") == broken(corpus, "built_in")
    assert len({rule for rules in broken(corpus, "built_in").values() for rule in rules}) > 18


def test_says_for_how_many_rows_each_rule_was_null(docs):
    with messages(docs) as said:
        run(docs, low="edu < 2", sure="coalesce(edu, 0) > 2")
        docs.execute(
            "INSERT INTO docs VALUES (4, 'd'), (5, 'e'); SELECT curate.refresh('good', true)"
        )
    assert said == [f'NOTICE: rule "low" was NULL for {rows}' for rows in ("1 row", "2 rows")]


@pytest.mark.parametrize("condition", ["text ~ '('", "1 / (edu - 1) > 0", "host::integer > 0"])
def test_a_rule_that_fails_as_it_runs_is_named(docs, condition):
    with pytest.raises(psycopg.DataError, match='rule "faulty" failed'):
        run(docs, fine="edu > 5", faulty=condition, good="text ~ 'a'")


def test_a_list_larger_than_work_mem_is_read_once(docs):
    docs.execute("""CREATE TABLE many (host) AS SELECT n::text FROM generate_series(1, 20000) n;
                    ANALYZE many; CREATE SEQUENCE visits; SET work_mem = '64kB'""")
    rule = "host IN (SELECT host FROM many WHERE nextval('visits') > 0)"
    run(docs, listed=rule)
    assert value(docs, "SELECT last_value FROM visits") == 20000
