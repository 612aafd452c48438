"""curate.redact, and that what it replaces is seen by nothing after it."""

import json

import psycopg
import pytest

from support.sql import column, create, messages, operate, rows, value

PRIVATE = ["ada.ek@firm.se", "467 3395", "4111 1111 1111 1111", "81.2.69.160", "B-123456"]
TURNS = [
    'Åsa, "quoted"\nada.ek@firm.se wrote from 81.2.69.160. Your phone?',
    "467 3395",
    "B-123456",
]
REDACTED = ['Åsa, "quoted"\n[EMAIL] wrote from [IP]. Your phone?', "[PHONE]", "[BADGE]"]
PATTERNS = json.dumps({"badge": r"B-\d{6}"})


def chat(turns):
    return {"messages": [{"role": "user", "content": turn} for turn in turns], "source": "web"}


@pytest.fixture(params=["jsonb"])
def docs(db, request):
    content = [
        (1, " ".join(TURNS), json.dumps(chat(TURNS))),
        (2, "Nothing here.", None),
        (3, None, json.dumps({"card": "4111 1111 1111 1111"})),
        (4, "", "{}"),
    ]
    create(db, "docs", f"id integer PRIMARY KEY, text text, meta {request.param}", content)


@pytest.mark.parametrize("docs", ["jsonb", "json"], indirect=True)
def test_replaces_in_the_text_and_in_meta(docs, db):
    with messages(db) as said:
        summary = operate(db, "redact", "docs", "safe", patterns=PATTERNS)
    assert (summary.rows_in, summary.rows_out, said) == (4, 4, [])
    assert rows(db, "SELECT text, meta FROM safe ORDER BY id") == [
        (" ".join(REDACTED), chat(REDACTED)),
        ("Nothing here.", None),
        (None, {"card": "[CARD]"}),
        ("", {}),
    ]
    assert rows(db, "SELECT reason, score, kinds, meta_kinds FROM safe_decisions ORDER BY id")[
        :3
    ] == [
        ("redacted", 8, *[["email", "ip", "phone", "badge"]] * 2),
        ("kept", 0, [], []),
        ("redacted", 1, [], ["card"]),
    ]


def test_kinds_and_scope(docs, db):
    operate(db, "redact", "docs", "safe", kinds="{ip,card}", only_where="id <> 3")
    assert value(db, "SELECT text FROM safe WHERE id = 1") == " ".join(TURNS).replace(
        "81.2.69.160", "[IP]"
    )
    assert value(db, "SELECT meta ->> 'card' FROM safe WHERE id = 3") == "4111 1111 1111 1111"


def test_a_shard_searches_its_own_text_and_meta(docs, db, server):
    name = server.create_database()
    with server.connect(name) as shard:
        content = rows(db, "SELECT id, text, meta::text FROM docs")
        create(shard, "docs", "id integer, text text, meta jsonb", content)
        shard.execute(f"ALTER DATABASE {name} SET log_statement = 'all'")
    db.execute(f"""
        CREATE EXTENSION postgres_fdw;
        CREATE SERVER shard FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '{server.folder}', port '5432', dbname '{name}', extensions 'pg_curate');
        CREATE USER MAPPING FOR PUBLIC SERVER shard OPTIONS (user 'postgres');
        CREATE FOREIGN TABLE far (id integer, text text, meta jsonb)
            SERVER shard OPTIONS (table_name 'docs')""")
    start = len(server.log())
    digests = set()
    for table in ("docs", "far"):
        operate(db, "redact", table, f"{table}_1", kinds="{email,card}")
        digests.add(operate(db, "redact", f"{table}_1", f"{table}_2", patterns=PATTERNS).digest)
    assert server.log()[start:].count("only_value(curate_internal.find_private(") >= 2
    assert len(digests) == 1
    assert rows(db, "SELECT text, meta FROM far_2 WHERE id = 1") == [
        (" ".join(REDACTED), chat(REDACTED))
    ]


def test_later_steps_see_only_placeholders(docs, db):
    db.execute("""
        INSERT INTO docs SELECT 5, replace(text, 'ada.ek', 'bo'), meta FROM docs WHERE id = 1;
        INSERT INTO docs VALUES (6, 'Ask ada.ek@firm.se why plants need light and water to grow
                                     tall in the long northern summer');
        CREATE TABLE bench AS SELECT text FROM docs WHERE id = 6;
        CREATE TABLE losses AS SELECT 1 AS id, int4range(14, 21) AS span, 1::float8 AS loss""")
    operate(db, "redact", "docs", "safe", patterns=PATTERNS)
    leaky = "text || meta::text ~ '@|467|B-1'"
    operate(db, "filter", "safe", "good", drop_if=json.dumps({"leaky": leaky}))
    operate(db, "dedup", "good", "single")
    operate(db, "decontaminate", "single", "bench", "fair", overlap=0.5)
    operate(db, "prune", "fair", "losses", "cut", quantile=1, method="head")

    assert column(db, "SELECT id FROM cut ORDER BY id") == [1, 2, 3, 4]
    assert column(db, "SELECT fact FROM curate.fact_decisions('cut')") == ["[EMAIL]"]
    for output in ("safe", "good", "single", "fair", "cut"):
        query = f"SELECT d::text FROM {output}_decisions d UNION ALL SELECT o::text FROM {output} o"
        stored = " ".join(column(db, query))
        assert [part for part in [*PRIVATE, "ada ek", "firm"] if part in stored] == []


def test_a_changed_meta_is_not_shown_until_it_is_redacted(docs, db):
    operate(db, "redact", "docs", "safe")
    db.execute("""UPDATE docs SET meta = '{"to": "bo@firm.se"}' WHERE id IN (1, 2)""")
    assert "bo@" not in str(rows(db, "TABLE safe"))
    assert value(db, "SELECT changed FROM curate.verify('safe')") == 2
    db.execute("SELECT curate.refresh('safe', only_new => true)")
    assert column(db, "SELECT meta FROM safe WHERE id < 3") == [{"to": "[EMAIL]"}] * 2


def test_names_another_column_with_private_data_and_can_redact_it_too(db):
    content = [(1, "From ada@firm.se", "To bo@firm.se", "web")]
    create(db, "docs", "id integer, text text, title text, source text", content)
    with messages(db) as said:
        operate(db, "redact", "docs", "safe")
        operate(db, "redact", "safe", "safer", text_column="title")
    assert said == ['WARNING: column "title" of public.docs also holds private data']
    assert rows(db, "SELECT text, title FROM safer") == [("From [EMAIL]", "To [EMAIL]")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kinds": "{}"}, "needs kinds, patterns or both"),
        ({"kinds": "{names}"}, 'unknown kind of private data "names"'),
        ({"patterns": '{"own": "("}'}, 'not balanced(.|\n)*pattern "own"'),
    ],
)
def test_bad_options_make_nothing_even_of_no_rows(db, options, message):
    create(db, "docs", "id integer, text text", [])
    with pytest.raises(psycopg.DataError, match=message):
        operate(db, "redact", "docs", "safe", **options)
    assert value(db, "SELECT to_regclass('safe')") is None
