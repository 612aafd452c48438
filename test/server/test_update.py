"""A database of release 1.0.0 works with this library, and is updated with nothing lost."""

import psycopg
import pytest

from support.corpus import create_corpus
from support.server import ROOT
from support.sql import column, messages, rows, value

# Every argument by position, and the digests that release 1.0.0 gave.
CALLS = {
    "once": ("dedup('docs', 'once', 'id', 'text', true)", "ebd8cbcc-582b-b473-1e02-9e125aa8ce99"),
    "clean": (
        "decontaminate('once', 'target', 'clean', '{text}', 4, 3, 'id', 'text', true)",
        "db1d6082-c191-5a2b-99cc-607caef199e0",
    ),
    "lines": (
        "uce_filter('clean', 'target', 'lines', 0.6, NULL, NULL, 'line', 'greedy', 4, 'topic',"
        " NULL, 'id', 'text', true)",
        "8df77c03-0ddc-828a-e83e-f7684f547cfd",
    ),
    "drawn": (
        "sample('lines', 'drawn', 0.7, NULL, 'topic', NULL, 3, 'standard', 'id', 'text', true)",
        "5b69b117-f5ef-9f50-cb86-3625e14243c4",
    ),
    "pruned": (
        "prune('drawn', 'losses', 'pruned', 0.6, NULL, NULL, NULL, 1, 'flatten', 0.25, 'sum',"
        " 'keep', NULL, 0, 'id', 'text', true)",
        "90162931-2492-a6b5-90bb-e3258f51280b",
    ),
}
DIGESTS = [digest for _, digest in CALLS.values()]

CATALOG = """
    SELECT pg_describe_object(classid, objid, 0),
           (SELECT description FROM pg_description WHERE (classoid, objoid) = (classid, objid)),
           CASE WHEN p.prokind <> 'a' THEN pg_get_functiondef(p.oid) END, p.proacl::text,
           (SELECT (aggtransfn, aggfinalfn, aggcombinefn, aggserialfn, aggdeserialfn, aggtransspace,
                    aggfinalmodify, agginitval)::text FROM pg_aggregate WHERE aggfnoid = p.oid),
           pg_get_viewdef(c.oid), c.relacl::text,
           (SELECT array_agg((attname, atttypid::regtype) ORDER BY attnum)::text
            FROM pg_attribute WHERE attrelid = t.typrelid),
           (t.typinput, t.typoutput, t.typreceive, t.typsend, t.typstorage)::text,
           (o.oprcode, o.oprcom::regoperator, o.oprnegate::regoperator, o.oprrest, o.oprjoin,
            o.oprcanhash, o.oprcanmerge)::text, n.nspacl::text
    FROM pg_depend
    LEFT JOIN pg_proc p ON (classid, objid) = (p.tableoid, p.oid)
    LEFT JOIN pg_class c ON (classid, objid) = (c.tableoid, c.oid)
    LEFT JOIN pg_type t ON (classid, objid) = (t.tableoid, t.oid)
    LEFT JOIN pg_operator o ON (classid, objid) = (o.tableoid, o.oid)
    LEFT JOIN pg_namespace n ON (classid, objid) = (n.tableoid, n.oid)
    WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pg_curate')
    ORDER BY 1"""


def create_old_corpus(db):
    """Release 1.0.0 wrongly took lines without words off the ends of a text, so there are none."""
    create_corpus(db)
    db.execute(r"UPDATE docs SET text = regexp_replace(text, '^\W*\n|\n\W*$', '', 'g')")


@pytest.fixture(scope="module")
def roles(server):
    with server.connect() as admin:
        admin.execute("CREATE ROLE old_owner LOGIN; CREATE ROLE favoured; CREATE ROLE other")


@pytest.fixture
def old(server, roles):
    """A database in which its owner, who is no superuser, made a chain with release 1.0.0."""
    name = server.create_database("OWNER old_owner", extension=False)
    with server.connect(name, "old_owner") as db:
        db.execute("CREATE EXTENSION pg_curate VERSION '1.0.0'")
        create_old_corpus(db)
        assert [value(db, f"SELECT digest::text FROM curate.{c}") for c, _ in CALLS.values()] == (
            DIGESTS
        )
        yield db
    server.drop_database(name)


def update(db):
    db.execute("ALTER EXTENSION pg_curate UPDATE")


def texts(db):
    return [rows(db, f"SELECT * FROM {output} ORDER BY id") for output in CALLS]


def refreshed(db, options=""):
    return column(db, f"SELECT digest::text FROM curate.refresh('pruned'{options})")


def restored(server, db, path, *options, version=None):
    """Dump a database, and restore it into a new one."""
    server.client("pg_dump", f"--file={path}", *options, dbname=db.info.dbname)
    name = server.create_database(extension=False)
    if version:
        with server.connect(name) as new:
            new.execute(f"CREATE EXTENSION pg_curate VERSION '{version}'")
    server.client("psql", "-X", "--set=ON_ERROR_STOP=1", f"--file={path}", dbname=name)
    return server.connect(name)


def test_an_updated_catalog_equals_a_fresh_one(old, db):
    assert rows(old, CATALOG) != rows(db, CATALOG)
    update(old)
    assert rows(old, CATALOG) == rows(db, CATALOG)


def test_the_library_and_the_control_file_have_one_version(db):
    version = value(db, "SELECT curate_internal.library_version()")
    assert f"default_version = '{version}'" in (ROOT / "pg_curate.control").read_text()


def test_outputs_before_and_after_the_update(old):
    before, listed = texts(old), rows(old, "SELECT * FROM curate.selections ORDER BY 1")
    assert all(before)
    with old.transaction(force_rollback=True):
        assert refreshed(old) == DIGESTS
    update(old)
    assert texts(old) == before
    assert rows(old, "SELECT * FROM curate.selections ORDER BY 1") == listed
    assert column(old, "SELECT output::text FROM curate.chain('pruned')") == list(CALLS)
    assert rows(old, "SELECT * FROM curate.verify('drawn')") == [(0, 0, 0)]

    with messages(old) as said:
        assert refreshed(old, ", only_new => true") == DIGESTS
    assert sum("in full" in message for message in said) == len(CALLS)
    assert texts(old) == before
    assert value(old, "SELECT obj_description('once_decisions'::regclass)") is None
    assert value(old, "SELECT arguments ->> 'overlap' FROM curate.chain('clean') OFFSET 1") is None


def test_a_dump_of_the_old_release(server, old, tmp_path):
    with restored(server, old, tmp_path / "dump") as new:
        assert value(new, "SELECT to_regnamespace('curate_internal') IS NOT NULL")
        assert texts(new) == texts(old)
        assert refreshed(new) == DIGESTS


def test_an_old_dump_without_comments_is_an_error_that_replace_mends(server, old, tmp_path):
    with restored(server, old, tmp_path / "dump", "--no-comments") as new:
        assert texts(new) == texts(old)
        for call in ("masks('once')", "chain('once')", "refresh('once')", "verify('once')"):
            with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="replace"):
                new.execute(f"SELECT curate.{call}")
        assert value(new, f"SELECT digest::text FROM curate.{CALLS['once'][0]}") == DIGESTS[0]
        assert column(new, "SELECT operation FROM curate.chain('once')") == ["dedup"]
        new.execute("SELECT curate.drop_selection('pruned')")


def test_calls_grants_and_dependents_survive(server, old, tmp_path):
    old.execute(f"""
        CREATE FUNCTION nightly() RETURNS text RETURN (curate.{CALLS["lines"][0]}).digest;
        CREATE VIEW by_name AS
        SELECT digest FROM curate.dedup('docs', output => 'once', replace => true);
        CREATE VIEW refreshing AS SELECT digest FROM curate.refresh('once');
        CREATE VIEW listing AS SELECT operation FROM curate.selections;
        CREATE TABLE topics AS SELECT topic AS name, curate.unigram_agg(text) AS words
                               FROM docs WHERE topic > '' GROUP BY 1;
        CREATE VIEW mixed AS SELECT * FROM curate.mixture('topics', 'target')""")
    mixed = rows(old, "TABLE mixed")
    with server.connect(old.info.dbname) as admin:
        admin.execute("""
            REVOKE EXECUTE ON FUNCTION curate.sample, curate.verify FROM PUBLIC;
            GRANT EXECUTE ON FUNCTION curate.sample, curate.verify TO old_owner;
            GRANT EXECUTE ON FUNCTION curate.sample TO favoured WITH GRANT OPTION;
            REVOKE SELECT ON curate.selections FROM PUBLIC;
            GRANT SELECT ON curate.selections TO old_owner""")

    def check(db):
        rights = """SELECT has_function_privilege(%s, 'curate.sample'::regproc, %s),
                           has_function_privilege(%s, 'curate.verify'::regproc, 'EXECUTE'),
                           has_table_privilege(%s, 'curate.selections', 'SELECT')"""
        for role, right, has in [
            ("favoured", "EXECUTE WITH GRANT OPTION", (True, False, False)),
            ("old_owner", "EXECUTE", (True, True, True)),
            ("other", "EXECUTE", (False, False, False)),
        ]:
            assert rows(db, rights, role, right, role, role) == [has]
        assert value(db, "SELECT nightly()") == CALLS["lines"][1]
        assert str(value(db, "TABLE by_name")) == str(value(db, "TABLE refreshing")) == DIGESTS[0]
        assert len(rows(db, "TABLE listing")) == len(CALLS)
        assert rows(db, "TABLE mixed") == mixed
        for call, _ in reversed(CALLS.values()):
            assert value(db, f"SELECT rows_in FROM curate.{call}") > 0

    # Such a dump names the old signatures, so it needs the old release first.
    with restored(server, old, tmp_path / "old", version="1.0.0") as new:
        update(new)
        check(new)
    update(old)
    with restored(server, old, tmp_path / "updated") as new:
        check(new)
    check(old)
