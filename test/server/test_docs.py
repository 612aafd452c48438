"""The manual's SQL examples run, page by page, and print what it shows."""

import json
import random
import re
import subprocess
import sys
from datetime import date

import pytest

from support.classifiers import create_classifier
from support.corpus import documents, line
from support.cron import start_with_cron
from support.server import ROOT
from support.sql import create, rows, value

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SHARDS = ["shard1", "shard2"]
TRAINS = "pg-curate train"  # test_readme.py runs the block that has this.
# A block of SQL, and what its last statements print if a block of text follows at once.
EXAMPLE = re.compile(r"^```sql\n((?:(?!```).)*)```\n(?:\n```text\n(.*?)^```)?", re.M | re.S)
# The tutorial's output comes from a crawl, which the shared data does not have.
WITH_OUTPUT = [
    page
    for page in PAGES
    if page.name != "tutorial.md" and any(shown for _, shown in EXAMPLE.findall(page.read_text()))
]


def sql_blocks(page):
    blocks = re.findall(r"^ *```sql\n(.*?)^ *```", page.read_text(), re.M | re.S)
    blocks = [block for block in blocks if TRAINS not in block]
    return [re.sub(r"^ *\\!.*$", "", block, flags=re.M) for block in blocks]


def presupposed_tables():
    """The tables that a page may use without making them."""
    rng = random.Random(0)
    docs = [
        (key, text or "w1", (topic or "games").lower(), date(2026, 1, 1 + key % 5), "{}")
        for key, text, topic in documents()
    ]
    questions = [(key, line(rng, 30)) for key in range(1, 200)]
    return {
        "docs": ("id bigint PRIMARY KEY, text text, topic text, day date, meta jsonb", docs),
        "arc": (
            "id bigint, text text, question text",
            [(key, f"{question}? {line(rng)}", question) for key, question in questions],
        ),
        "piqa": ("id bigint, text text", [(key, line(rng, 30)) for key in range(1, 100)]),
        "facts": (
            "id bigint PRIMARY KEY, text text, relation text",
            [(key, f"w{key} is in w{key % 9}", f"P{key % 3}") for key in range(1, 300)],
        ),
    }


def prepare(db, script):
    if not re.search(r"CREATE EXTENSION pg_curate", script):
        db.execute("CREATE EXTENSION pg_curate")
    for table, (columns, content) in presupposed_tables().items():
        if not re.search(rf"CREATE TABLE {table}\b", script):
            create(db, table, columns, content)
    if "compare_runs('doc_losses'" in script and "create_loss_table" not in script:
        db.execute("""SELECT curate.create_loss_table('docs', 'doc_losses');
                      INSERT INTO doc_losses (run, step, id, loss, correct)
                      SELECT r, 1, id, 1, true FROM docs, unnest('{focused,plain}'::text[]) r""")
    if re.search(r"curate\.(classify|predict)", script):
        create_classifier(db, "languages", ["en", "de", "fr"])
        create_classifier(db, "quality")
        db.execute("""CREATE TABLE pages AS
                      SELECT id, text, jsonb_build_object('url', topic) AS meta, day AS crawl
                      FROM docs""")


def with_losses(script):
    """Stand in for pg-curate score: fill each loss table as soon as it is made."""
    made = r"create_loss_table\('(\w+)', '(\w+)'\);"
    filled = r"""\g<0> INSERT INTO \2 (run, step, id, loss, tokens, text_hash)
                 SELECT 'r1', step, id, id % 17 * 100.0 / step, 5, curate.text_hash(text)
                 FROM \1, generate_series(100, 300, 100) step;"""
    return re.sub(made, filled, script)


def with_shards(blocks, home, start_server):
    """Point the page's foreign servers at real ones, and send them the blocks meant for them."""
    shards = {name: start_server() for name in SHARDS}
    on_shards = "".join(block for block in blocks if block.startswith("-- On "))
    for shard in shards.values():
        with shard.connect() as db:
            db.execute("CREATE DATABASE corpus")
        with shard.connect("corpus") as db:
            if "CREATE EXTENSION pg_curate" not in on_shards:
                db.execute("CREATE EXTENSION pg_curate")
    for block in blocks:
        heading = block.partition("\n")[0]
        for name, shard in shards.items():
            if heading.startswith(("-- On each shard", f"-- On {name}")):
                yield f'\\connect "{shard.dsn("corpus")}"\n{block}\\connect "{home}"\n'
            block = block.replace(f"host '{name}'", f"host '{shard.folder}'")
        if not re.match("-- On (each )?shard", heading):
            yield re.sub(r"\buser '\w+'", "user 'postgres'", block)


@pytest.fixture
def run_page(server, start_server, tmp_path):
    """Run a page in one psql session, and return its server and database."""

    def run(page):
        blocks = sql_blocks(page)
        script = "".join(blocks)
        if "cron." in script:
            host, name = start_with_cron(server, start_server), "postgres"
        else:
            # Roles outlive a database, so a page that makes one gets a server to itself.
            host = start_server() if "CREATE ROLE" in script else server
            name = host.create_database(extension=False)
        with host.connect(name) as db:
            prepare(db, "".join(block for block in blocks if not block.startswith("-- On ")))
            if "cron." in script and "CREATE EXTENSION pg_cron" not in script:
                db.execute("CREATE EXTENSION pg_cron")
        if "host 'shard1'" in script:
            script = "".join(with_shards(blocks, host.dsn(name), start_server))
        path = tmp_path / f"{page.stem}.sql"
        path.write_text(with_losses(script))
        host.client("psql", "-X", "--set=ON_ERROR_STOP=1", f"--file={path}", dbname=name)
        return host, name

    return run


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.exists() and sql_blocks(page)], ids=lambda p: p.name
)
def test_examples(run_page, page):
    run_page(page)


@pytest.fixture(scope="module")
def real_tables(server, shared_data):
    """A database with the tables that the manual's outputs come from."""
    name = server.create_database()
    for arguments in [
        ["load", "docs", shared_data / "corpora/dclm.jsonl.gz", "--column", "topic"],
        ["load", "arc", shared_data / "targets/arc_easy.jsonl.gz"],
        ["load", "piqa", shared_data / "targets/piqa.jsonl.gz"],
        ["load-classifier", "languages", shared_data / "models/lid.176.ftz"],
    ]:
        command = [sys.executable, "-m", "pg_curate", "--dsn", server.dsn(name), *arguments]
        subprocess.run(command, check=True, cwd=ROOT / "python")
    with server.connect(name) as db:
        create_classifier(db, "quality")
    yield name
    server.drop_database(name)


def words_of(table):
    return re.sub(r"[-+]{3,}", "", table).split()


@pytest.mark.parametrize("page", WITH_OUTPUT, ids=lambda page: page.name)
def test_the_outputs_shown(server, real_tables, page, tmp_path):
    name = server.create_database(f"TEMPLATE {real_tables}", extension=False)
    examples = [each for each in EXAMPLE.findall(page.read_text()) if TRAINS not in each[0]]
    while not examples[-1][1]:
        examples.pop()
    for block, shown in examples:
        # Given several statements as an argument, psql 14 prints only the last result.
        script = tmp_path / "example.sql"
        script.write_text(block.replace("CREATE EXTENSION pg_curate;", ""))
        options = ["-Xq", "--pset=footer=off", "--set=ON_ERROR_STOP=1"]
        printed = server.client("psql", *options, "-f", script, dbname=name)
        expected = words_of(shown)
        assert not expected or words_of(printed)[-len(expected) :] == expected, printed
    server.drop_database(name)


def test_the_recipe_for_urls_goes_by_the_host(run_page):
    hosts = {
        "https://spam.example./a": "spam.example",
        "spam.example/a": "spam.example",
        "spam.example:8080?to=http://sea.example": "spam.example",
        " //WWW.Spam.Example ": "www.spam.example",
        "https://spam.example?x=a@sea.example": "spam.example",
        "https://sea.example?x=a@spam.example": "sea.example",
        "https://sea.example#a@spam.example": "sea.example",
        "https://spam.example\\@sea.example": "spam.example",
        "git+https://a@sea.example:pw@spam.example:443/b@c": "spam.example",
        "": None,
    }
    host, name = run_page(ROOT / "docs/rules.md")
    with host.connect(name) as db:
        assert {url: value(db, "SELECT (domains(%s))[1]", url) for url in hosts} == hosts


def test_the_recipe_for_chats_sees_tool_calls_and_leaves_no_copy(run_page):
    def booking(city):
        call = {"type": "function", "function": {"name": "book", "arguments": {"city": city}}}
        asked = {"role": "user", "content": "Ask ada@firm.se"}
        return {"messages": [asked, {"role": "assistant", "content": None, "tool_calls": [call]}]}

    metas = [booking("Paris"), booking("Oslo"), booking("Oslo"), {}, {}]
    host, name = run_page(ROOT / "docs/duplicates.md")
    with host.connect(name) as db:
        for key, meta in enumerate(metas, 4):
            db.execute("INSERT INTO chats VALUES (%s, 'Hello', %s)", [key, json.dumps(meta)])
        db.execute("SELECT curate.refresh('single_turns')")
        db.execute("SELECT curate.redact('single_chats', 'safe')")
        assert value(db, "SELECT array_agg(id ORDER BY id) FROM safe") == [1, 2, 4, 5, 7]
        assert "ada@" not in str(rows(db, "TABLE safe"))


def test_the_scheduled_jobs_take_in_new_rows(run_page):
    host, name = run_page(ROOT / "docs/scheduling.md")
    with host.connect(name) as loader, host.connect(name, "curator") as db:
        db.execute("INSERT INTO doc_losses (run, step, id, loss) VALUES ('another', 0, 1, 1)")
        jobs = rows(db, "SELECT command FROM cron.job")
        for days_later in (0, 0, 1):
            loader.execute(f"""INSERT INTO docs SELECT max(id) + 1, 'w1 w2 w' || max(id), 'art',
                               max(day) + {days_later} FROM docs""")
            for (command,) in jobs:
                db.execute(command)
        assert rows(db, "SELECT * FROM curate.verify('unique_docs')") == [(0, 0, 0, [])]
        assert value(
            db,
            """SELECT (SELECT curate.sum(imprint) FROM daily) = curate.imprint_agg(text, words)
               FROM docs, benchmark""",
        )


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / name if name else page
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
        anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
        assert anchor in ["", *anchors], linked.name
