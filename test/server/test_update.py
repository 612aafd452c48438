"""Databases that earlier releases made are updated, or restored, with nothing lost."""

import re
import subprocess
from types import SimpleNamespace

import psycopg
import pytest
from psycopg import errors

from support.corpus import create_corpus
from support.server import ROOT, Server
from support.sql import column, messages, rows, value

# Every argument by position, and the digests that both releases gave. With this seed the sample
# meets each budget to within 1%, and so must not change.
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
        "sample('lines', 'drawn', 0.7, NULL, 'topic', NULL, 2, 'standard', 'id', 'text', true)",
        "9f92e65a-1a47-f8e5-d793-f9acb72afff5",
    ),
    "pruned": (
        "prune('drawn', 'losses', 'pruned', 0.6, NULL, NULL, NULL, 1, 'flatten', 0.25, 'sum',"
        " 'keep', NULL, 0, 'id', 'text', true)",
        "7adff40f-5b56-7b2a-4946-c1bd99cf9973",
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


OWN_OBJECTS = f"""
    CREATE FUNCTION nightly() RETURNS text LANGUAGE plpgsql
        AS $$ BEGIN RETURN (curate.{CALLS["lines"][0]}).digest; END $$;
    CREATE VIEW listing AS SELECT operation FROM curate.selections;
    CREATE TABLE topics AS SELECT topic AS name, curate.unigram_agg(text) AS words
                           FROM docs WHERE topic > '' GROUP BY 1;
    CREATE VIEW sizes AS SELECT name, curate.total_words(words) FROM topics"""
RIGHTS = """
    REVOKE EXECUTE ON FUNCTION curate.sample, curate.verify FROM PUBLIC;
    GRANT EXECUTE ON FUNCTION curate.sample, curate.verify TO old_owner;
    GRANT EXECUTE ON FUNCTION curate.sample TO favoured WITH GRANT OPTION;
    REVOKE SELECT ON curate.selections FROM PUBLIC;
    GRANT SELECT ON curate.selections TO old_owner"""


@pytest.fixture(scope="module", params=["1.0.0", "1.1.0"])
def release(request):
    """A server on which a release made a chain, for an owner who is no superuser.

    The files of this release are installed over it, and the extension is not yet updated.
    """
    build = [ROOT / "scripts/build-release", request.param]
    built = subprocess.run(build, stdout=subprocess.PIPE, text=True)
    if built.returncode == 3:
        pytest.skip("building earlier releases needs the repository's history")
    built.check_returncode()
    host = Server()
    request.addfinalizer(host.remove)
    host.install(built.stdout.strip())
    with host.connect() as admin:
        admin.execute("CREATE ROLE old_owner LOGIN; CREATE ROLE favoured; CREATE ROLE other")
    name = host.create_database("OWNER old_owner", extension=False)
    with host.connect(name, "old_owner") as db:
        db.execute(f"CREATE EXTENSION pg_curate VERSION '{request.param}'")
        create_old_corpus(db)
        for call, _ in CALLS.values():
            db.execute(f"SELECT curate.{call}")
        assert refreshed(db) == DIGESTS
        db.execute(OWN_OBJECTS)
        made = SimpleNamespace(texts=texts(db), listed=rows(db, LISTED), sizes=rows(db, SIZES))
    with host.connect(name) as admin:
        admin.execute(RIGHTS)
    host.install()
    return SimpleNamespace(host=host, name=name, version=request.param, made=made)


@pytest.fixture
def old(release):
    name = release.host.create_database(f"OWNER old_owner TEMPLATE {release.name}", False)
    with release.host.connect(name, "old_owner") as db:
        yield db
    release.host.drop_database(name)


LISTED = """SELECT output, decisions, source, operation, arguments, summary, created_at
            FROM curate.selections ORDER BY output::text"""
SIZES = "TABLE sizes ORDER BY 1"


def update(db):
    db.execute("ALTER EXTENSION pg_curate UPDATE")


def texts(db):
    return [rows(db, f"SELECT * FROM {output} ORDER BY id") for output in CALLS]


def refreshed(db, options=""):
    return column(db, f"SELECT digest::text FROM curate.refresh('pruned'{options})")


def restored(host, db, path, *options):
    """Dump a database, and restore it into a new one in the way that the manual gives."""
    host.client("pg_dump", f"--file={path}", *options, dbname=db.info.dbname)
    manual = (ROOT / "docs/upgrading.md").read_text()
    script = re.search(r"sed -E '(.*?)'", manual, re.S)[1]
    path.write_bytes(subprocess.check_output(["sed", "-E", script, path]))
    name = host.create_database(extension=False)
    host.client("psql", "-X", "--set=ON_ERROR_STOP=1", f"--file={path}", dbname=name)
    return host.connect(name)


def check_all_survives(db, made):
    assert texts(db) == made.texts and all(made.texts)
    assert rows(db, LISTED) == made.listed
    assert rows(db, SIZES) == made.sizes
    assert len(rows(db, "TABLE listing")) == len(CALLS)
    assert column(db, "SELECT output::text FROM curate.chain('pruned')") == list(CALLS)
    assert rows(db, "SELECT * FROM curate.verify('drawn')") == [(0, 0, 0, [])]
    rights = """SELECT has_function_privilege(%s, 'curate.sample'::regproc, %s),
                       has_function_privilege(%s, 'curate.verify'::regproc, 'EXECUTE'),
                       has_table_privilege(%s, 'curate.selections', 'SELECT')"""
    for role, right, has in [
        ("favoured", "EXECUTE WITH GRANT OPTION", (True, False, False)),
        ("old_owner", "EXECUTE", (True, True, True)),
        ("other", "EXECUTE", (False, False, False)),
    ]:
        assert rows(db, rights, role, right, role, role) == [has]
    assert refreshed(db, ", only_new => true") == refreshed(db) == DIGESTS
    assert texts(db) == made.texts
    assert value(db, "SELECT nightly()") == CALLS["lines"][1]


def test_an_updated_catalog_equals_a_fresh_one(release, old):
    with release.host.connect(release.host.create_database()) as fresh:
        fresh.execute(RIGHTS)
        assert rows(old, CATALOG) != rows(fresh, CATALOG)
        update(old)
        assert rows(old, CATALOG) == rows(fresh, CATALOG)
    assert value(old, "SELECT count(*) FROM pg_namespace WHERE nspname ~ '^curate'") == 2


def test_the_library_and_the_control_file_have_one_version(db):
    version = value(db, "SELECT curate_internal.library_version()")
    assert f"default_version = '{version}'" in (ROOT / "pg_curate.control").read_text()


@pytest.mark.parametrize("call", [*(call for call, _ in CALLS.values()), "refresh('pruned')"])
def test_before_the_update_outputs_are_read_and_operations_say_to_update(release, old, call):
    said = []
    old.add_notice_handler(lambda notice: said.append(notice.message_hint or ""))
    with pytest.raises((errors.ObjectNotInPrerequisiteState, errors.UndefinedFunction)) as caught:
        old.execute(f"SELECT curate.{call}")
    assert "ALTER EXTENSION pg_curate UPDATE" in " ".join(said)
    if release.version != "1.0.0":
        assert "ALTER EXTENSION pg_curate UPDATE" in caught.value.diag.message_hint
    assert texts(old) == release.made.texts


def test_the_update_and_a_dump_after_it_lose_nothing(release, old, tmp_path):
    update(old)
    with restored(release.host, old, tmp_path / "dump") as new:
        check_all_survives(new, release.made)
    check_all_survives(old, release.made)
    assert value(old, "SELECT obj_description('once_decisions'::regclass)") is None
    assert value(old, "SELECT pg_curate_format FROM once_record") == 3


def test_a_dump_of_the_old_release_loses_nothing(release, old, tmp_path):
    with restored(release.host, old, tmp_path / "dump") as new:
        check_all_survives(new, release.made)


def test_the_first_refresh_uses_what_the_old_release_stored(release, old):
    update(old)
    old.execute("INSERT INTO target VALUES ('w1 w2 w3 w4')")
    stale = value(old, "SELECT stale_inputs FROM curate.verify('clean')")
    assert stale == ([] if release.version == "1.0.0" else ["public.target"])
    with messages(old) as said:
        old.execute("SELECT curate.refresh('once', only_new => true)")
    assert ("in full" in " ".join(said)) == (release.version == "1.0.0")


def test_a_dump_without_comments(release, old, tmp_path):
    """It loses the records of release 1.0.0, which is an error that a replace mends."""
    with restored(release.host, old, tmp_path / "dump", "--no-comments") as new:
        assert texts(new) == release.made.texts
        if release.version == "1.0.0":
            for call in ("masks('once')", "chain('once')", "refresh('once')", "verify('once')"):
                with pytest.raises(errors.ObjectNotInPrerequisiteState, match="replace"):
                    new.execute(f"SELECT curate.{call}")
        assert value(new, f"SELECT digest::text FROM curate.{CALLS['once'][0]}") == DIGESTS[0]
        assert column(new, "SELECT operation FROM curate.chain('once')") == ["dedup"]
        new.execute("SELECT curate.drop_selection('pruned')")


def test_what_is_bound_to_an_old_signature_stops_the_update(release, old, tmp_path):
    old.execute("""
        CREATE VIEW by_name AS SELECT digest FROM curate.dedup('docs', 'once', replace => true);
        CREATE FUNCTION bound() RETURNS bigint RETURN (curate.verify('once')).changed""")
    before = rows(old, CATALOG)
    with pytest.raises(psycopg.errors.DependentObjectsStillExist) as caught:
        update(old)
    assert caught.value.diag.message_detail == (
        "These are: function public.bound(), view public.by_name."
    )
    assert rows(old, CATALOG) == before
    with restored(release.host, old, tmp_path / "dump") as new:
        assert rows(new, "SELECT digest::text, bound() FROM by_name") == [(DIGESTS[0], 0)]
    old.execute("DROP VIEW by_name; DROP FUNCTION bound")
    update(old)
