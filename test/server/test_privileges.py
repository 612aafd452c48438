"""The extension gives nobody more than they were granted."""

import psycopg
import pytest
from psycopg.errors import FeatureNotSupported, InsufficientPrivilege

from support.corpus import OPERATIONS, create_corpus, run, selection, statement
from support.sql import column, messages, rows, value


@pytest.fixture(scope="module")
def roles(server):
    with server.connect() as admin:
        admin.execute("CREATE ROLE keeper LOGIN; CREATE ROLE guest LOGIN")


@pytest.fixture
def keeper(server, roles):
    """The owner of a database with a corpus. It is no superuser, and creates the extension."""
    name = server.create_database("OWNER keeper", extension=False)
    with server.connect(name, "keeper") as db:
        db.execute("CREATE EXTENSION pg_curate; GRANT CREATE ON SCHEMA public TO guest")
        create_corpus(db)
        yield db
    server.drop_database(name)


@pytest.fixture
def guest(server, keeper):
    with server.connect(keeper.info.dbname, "guest") as db:
        yield db


def test_a_database_owner_needs_no_superuser(keeper):
    for label in OPERATIONS:
        summary, _ = run(keeper, label, output=label)
        assert value(keeper, "SELECT digest FROM curate.refresh(%s)", label) == summary[-1]
    owners = "SELECT DISTINCT relowner::regrole::text FROM pg_class WHERE relname ~ '^dedup'"
    assert column(keeper, owners) == ["keeper"]
    for label in OPERATIONS:
        keeper.execute("SELECT curate.drop_selection(%s)", [label])
    keeper.execute("DROP EXTENSION pg_curate")
    assert not rows(keeper, "SELECT FROM pg_operator WHERE oid >= 16384")


def test_the_extension_stays_out_of_a_schema_that_a_user_made(server, roles):
    with server.connect(server.create_database("OWNER keeper", False), "keeper") as db:
        db.execute("CREATE SCHEMA curate")
        with pytest.raises(psycopg.Error, match="curate"):
            db.execute("CREATE EXTENSION pg_curate")


@pytest.mark.parametrize("label", OPERATIONS)
def test_an_operation_needs_the_right_to_read(keeper, guest, label):
    expected = run(keeper, label, output="expected")
    needed = ["docs", *OPERATIONS[label][1]]
    keeper.execute(f"GRANT SELECT ON {', '.join(needed)} TO guest")
    assert run(guest, label) == expected
    for relation in needed:
        keeper.execute(f"REVOKE SELECT ON {relation} FROM guest")
        with pytest.raises(InsufficientPrivilege):
            run(guest, label, output="another")
        with pytest.raises(InsufficientPrivilege):
            guest.execute("SELECT curate.refresh('chosen')")
        keeper.execute(f"GRANT SELECT ON {relation} TO guest")


def test_column_privileges(keeper, guest):
    keeper.execute("GRANT SELECT (id, topic) ON docs TO guest")
    with pytest.raises(InsufficientPrivilege):
        run(guest, "dedup")


@pytest.mark.parametrize("label", OPERATIONS)
def test_row_security_of_the_source(keeper, guest, label):
    keeper.execute("CREATE TABLE visible AS SELECT * FROM docs WHERE id % 2 = 0")
    expected = run(keeper, label, "visible", "expected")
    keeper.execute("""GRANT SELECT ON docs, target, losses, classifier TO guest;
                      ALTER TABLE docs ENABLE ROW LEVEL SECURITY;
                      CREATE POLICY even ON docs USING (id % 2 = 0)""")
    if keeper.info.server_version < 150000:
        with pytest.raises(FeatureNotSupported, match="row"):
            run(guest, label)
        return
    assert run(guest, label) == expected

    _, (_, kept) = run(keeper, label, output="owned")
    keeper.execute("""GRANT SELECT ON owned, owned_decisions TO guest;
                      ALTER TABLE owned_decisions ENABLE ROW LEVEL SECURITY;
                      CREATE POLICY as_docs ON owned_decisions USING (id IN (SELECT id FROM docs));
                      SELECT curate.refresh('owned')""")
    assert column(guest, "SELECT id FROM owned_decisions WHERE id % 2 <> 0") == []
    assert set(column(guest, "SELECT id FROM owned")) == {key for key in kept if key % 2 == 0}


def test_a_grant_on_the_view_shows_the_kept_text_alone(keeper, guest):
    keeper.execute("""INSERT INTO docs VALUES (-1, 'secret document'),
                      (-2, E'w0 w1 w2\\nsecret line'); ANALYZE docs""")
    _, (_, kept) = run(keeper, "greedy_lines")
    assert -1 not in kept and kept[-2] == "w0 w1 w2"
    keeper.execute("GRANT SELECT ON chosen TO guest")
    assert dict(rows(guest, "SELECT id, text FROM chosen")) == kept

    guest.execute("""CREATE FUNCTION echo(text) RETURNS boolean COST 0.000001 LANGUAGE plpgsql
                     AS $$ BEGIN RAISE NOTICE '%', $1; RETURN true; END $$""")
    with messages(guest) as seen:
        guest.execute("SELECT FROM chosen WHERE echo(id || ' ' || text) AND echo(id::text)")
    assert len(seen) == 2 * len(kept) and "secret" not in " ".join(seen)


@pytest.mark.parametrize(
    "statement",
    [
        "TABLE chosen_decisions",
        "SELECT * FROM curate.explain('chosen', '1')",
        "SELECT * FROM curate.verify('chosen')",
        "SELECT curate.refresh('chosen')",
        "SELECT curate.drop_selection('chosen')",
        "SELECT curate.dedup('own', 'chosen', replace => true)",
    ],
)
def test_a_reader_cannot_manage_an_output(keeper, guest, statement):
    _, before = run(keeper, "dedup")
    keeper.execute("GRANT SELECT ON chosen TO guest")
    guest.execute("CREATE TABLE own (id bigint, text text, topic text)")
    with pytest.raises(InsufficientPrivilege):
        guest.execute(statement)
    assert selection(keeper) == before


def test_a_warm_cache_of_domains_obeys_privileges(keeper, guest):
    keeper.execute("""
        CREATE TABLE domains AS
        SELECT topic AS name, curate.unigram_agg(text) AS words
        FROM docs WHERE topic > '' GROUP BY 1;
        GRANT SELECT ON domains, target TO guest""")
    queries = [
        "SELECT name FROM curate.route('w1 w2', 'domains')",
        "SELECT name FROM curate.mixture('domains', 'target')",
    ]
    assert [len(column(guest, query)) for query in queries] == [3, 3]
    keeper.execute("""ALTER TABLE domains ENABLE ROW LEVEL SECURITY;
                      CREATE POLICY art ON domains USING (name = 'art')""")
    assert [column(guest, query) for query in queries] == [["art"], ["art"]]
    keeper.execute("REVOKE SELECT ON domains FROM guest")
    for query in queries:
        with pytest.raises(InsufficientPrivilege):
            guest.execute(query)


def test_nothing_is_looked_up_on_the_callers_search_path(keeper):
    expected = {label: run(keeper, label, output=f"{label}_before") for label in OPERATIONS}
    # Each of these would be chosen before its namesake in pg_catalog, and spoil the result.
    keeper.execute("""
        CREATE SCHEMA decoys;
        CREATE FUNCTION decoys.never(bigint, bigint) RETURNS boolean RETURN 1 / ($1 - $1) > $2;
        CREATE OPERATOR decoys.= (function = decoys.never, leftarg = bigint, rightarg = bigint);
        CREATE OPERATOR decoys.< (function = decoys.never, leftarg = bigint, rightarg = bigint);
        CREATE FUNCTION decoys.format(text, VARIADIC text[]) RETURNS text RETURN 'wrong';
        CREATE FUNCTION decoys.quote_ident(text) RETURNS text RETURN 'wrong';
        CREATE FUNCTION decoys.count() RETURNS bigint RETURN 0;
        CREATE TEMPORARY TABLE pg_attribute ();
        CREATE TEMPORARY TABLE pg_depend ();
        SET search_path = public, decoys, pg_catalog""")
    for label in OPERATIONS:
        assert run(keeper, label, output=label) == expected[label]
        assert (
            value(keeper, "SELECT digest FROM curate.refresh(%s)", label) == expected[label][0][-1]
        )
        assert rows(keeper, "SELECT * FROM curate.verify(%s)", label) == [(0, 0, 0, [])]


@pytest.mark.parametrize("call", ["SELECT curate.refresh('chosen')", statement("dedup")])
def test_a_superuser_shows_an_owner_no_hidden_row(server, keeper, guest, call):
    if keeper.info.server_version < 150000:
        pytest.skip("PostgreSQL 14 has no outputs under row security")
    keeper.execute("""GRANT SELECT ON docs TO guest; ALTER TABLE docs ENABLE ROW LEVEL SECURITY;
                      CREATE POLICY even ON docs USING (id % 2 = 0)""")
    _, before = run(guest, "dedup")
    with server.connect(keeper.info.dbname) as admin:
        admin.execute(call)
        assert value(admin, "SELECT current_user") == "postgres"
    assert selection(guest) == before


def test_an_output_that_was_given_away_is_refreshed_as_its_new_owner(server, keeper, guest):
    expected = run(keeper, "sample")[1]
    with server.connect(keeper.info.dbname) as admin:
        admin.execute("""REVOKE CREATE ON SCHEMA public FROM guest, PUBLIC;
                         ALTER VIEW chosen OWNER TO guest""")
        with pytest.raises(InsufficientPrivilege, match="docs"):
            admin.execute("SELECT curate.refresh('chosen')")
        admin.execute("GRANT SELECT ON docs TO guest; SELECT curate.refresh('chosen', true)")
    assert selection(guest) == expected
    assert not value(guest, "SELECT has_schema_privilege('public', 'CREATE')")


def test_a_record_is_for_the_readers_of_its_output(keeper, guest):
    run(keeper, "sample")
    listed = "SELECT operation, arguments ->> 'keep', summary IS NOT NULL FROM curate.selections"
    state = "SELECT state FROM curate_internal.read_record('chosen_record', true)"
    assert rows(guest, listed) == [("sample", None, False)]
    keeper.execute("GRANT SELECT ON chosen TO guest")
    assert rows(guest, listed) == [("sample", "0.3", True)]
    assert value(guest, state) is None and value(keeper, state)
